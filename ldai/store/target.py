"""Where a store is: a SQLite file or a PostgreSQL database."""

import os
import re
from os import PathLike
from typing import NamedTuple
from urllib.parse import unquote

from ldai.core.errors import InputError

Location = str | PathLike[str] | bool | None
"""A path or a URL. True and None mean the default: LDAI_DB, or else ~/.ldai/ldai.db."""

_URL = re.compile(r"([A-Za-z][\w+.-]+)://")
_PASSWORDS = re.compile(r"://[^:/]*:(.*)@|password=([^&]*)", re.DOTALL)


class Target(NamedTuple):
    """`address` is an absolute path, or a URL that may hold a password. Messages use `name`, which holds none."""

    address: str
    is_file: bool

    @property
    def name(self) -> str:
        if self.is_file:
            return self.address
        # What follows the last "@" cannot be a password, however badly that was escaped.
        place = re.sub(r"password=.*", "", self.address.partition("://")[2], flags=re.DOTALL)
        return "postgresql://" + (place.rpartition("@")[2] if "@" in place else place).partition("?")[0]

    def without_password(self, text: str) -> str:
        """A driver's message, which may quote the URL, or the part of a password that it took for a host."""
        for found in () if self.is_file else _PASSWORDS.finditer(self.address):
            whole = found[1] or found[2] or ""
            for part in filter(None, (whole, unquote(whole), *re.split(r"[@:/?#]", whole))):
                text = re.sub(rf"(?<!\w){re.escape(part)}(?!\w)", "***", text)
        return text

    def __repr__(self) -> str:
        return f"<Target {self.name}>"


def is_default(location: Location) -> bool:
    return location is None or location is True


def find_target(location: Location) -> Target:
    if is_default(location):
        location = os.environ.get("LDAI_DB") or "~/.ldai/ldai.db"
    if not isinstance(location, str | PathLike) or not (text := os.fspath(location).strip()):
        raise InputError("A store is a path, a postgresql:// URL, or True for the default.")
    if url := _URL.match(text):
        scheme, rest = url[1].lower().partition("+")[0], text[url.end() :]
        if scheme in ("postgres", "postgresql"):
            if "@" in rest and re.search("[@/]", rest.partition("?")[0].rpartition("@")[0]):
                raise InputError('In the password of a store\'s URL, write "@" as %40 and "/" as %2F.')
            return Target(f"postgresql://{rest}", False)
        if scheme != "sqlite":
            raise InputError(f'A store is a path or a postgresql:// URL, not a "{scheme}://" URL.')
        text = rest.removeprefix("/")
    if text in ("", ":memory:") or re.search(r"password=|:[^/\\]*@|postgres(ql)?:/", text):
        raise InputError("A store is the path of a file, or a URL such as postgresql://user:password@host/database.")
    if text.lower().endswith(".agentlog"):
        raise InputError(f"{text}: is a trace, not a store. `ldai import {text}` reads it into one.")
    return Target(os.path.realpath(os.path.expanduser(text)), True)
