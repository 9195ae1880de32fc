"""Every error that ldai raises.

LdaiError
├── InputError             a file or an argument is wrong; the command line exits 2
│   └── TaskFormatError    a deferred task is malformed, or from a newer release
├── ConfigError            the flag gave no variation to serve
│   ├── ConfigNotFoundError
│   ├── ConfigDisabledError
│   ├── ConfigInvalidError
│   ├── FlagsUnavailableError
│   └── ContextError
├── NoHandlerError         nothing serves the variation's provider
├── ProviderError          a provider answered with an error or with nonsense, and its SDK did not raise
├── OutputError            the answer does not fit the schema
├── StepLimitError         an agent or a graph did not finish within its steps
├── ShadowToolError        a tool was about to run inside a shadow
├── StoreError             the store cannot be opened, read or written
└── MissingExtraError      an optional dependency is not installed
"""


class LdaiError(Exception):
    """The base of every error that ldai raises."""


class InputError(LdaiError, ValueError):
    """A file or an argument is wrong. The message names the place and the cause."""


class TaskFormatError(InputError):
    """A deferred task is malformed, or from a newer release."""


class ConfigError(LdaiError):
    """The flag gave no variation to serve, and there is no default."""


class ConfigNotFoundError(ConfigError):
    """No flag has this key."""


class ConfigDisabledError(ConfigError):
    """The config is switched off for this context."""


class ConfigInvalidError(ConfigError):
    """The flag's value is not a usable variation."""


class FlagsUnavailableError(ConfigError):
    """No flags have arrived from LaunchDarkly yet."""


class ContextError(ConfigError):
    """The context has no kind or no key, or is malformed."""


class NoHandlerError(LdaiError):
    """No handler serves the variation's provider."""


class ProviderError(LdaiError):
    """A provider answered with an error or with nonsense, and its SDK did not raise."""

    def __init__(self, message: str, status_code: int | None = None) -> None:
        super().__init__(message)
        self.status_code = status_code


class OutputError(LdaiError):
    """The model's answer does not fit the schema. `text` holds the answer."""

    def __init__(self, message: str, text: str = "") -> None:
        super().__init__(message)
        self.text = text


class StepLimitError(LdaiError):
    """An agent or a graph did not finish within its limit of steps."""


class ShadowToolError(LdaiError):
    """A tool was about to run inside a shadow or a replay."""


class StoreError(LdaiError):
    """The store cannot be opened, read or written."""


class MissingExtraError(LdaiError, ImportError):
    """An optional dependency is not installed. The message holds the install command."""
