"""The option by which every command takes the user's own prices."""

from typing import Annotated

from ldai.cli.signatures import Option

# The second name is shadow-diff's.
PricesFile = Annotated[
    str | None,
    Option("--prices", "--pricing", metavar="FILE", envvar="LDAI_PRICES", help="Your own prices, as JSON or YAML."),
]
