"""Reads the entries of a shadows file."""

from ldai.core.values import Json
from ldai.flags.candidates import check_names, read_entries
from ldai.flags.entries import Entry
from ldai.flags.mistakes import Mistakes, mapping, salvage
from ldai.flags.short_form import SECTIONS
from ldai.flags.short_shapes import FIELDS, ShadowsFile


def is_shadows_file(data: Json) -> bool:
    return "shadows" in mapping(data) and not data.keys() & {*SECTIONS}


def local_entries(data: Json, mistakes: Mistakes) -> list[Entry]:
    if not is_shadows_file(data):
        what = "is not a shadows file" if data else "is empty"
        mistakes.append(((), f'{what}; a shadows file has the one section "shadows" (for none, write "shadows: {{}}")'))
        return []
    entries = []
    for config, shadows in mapping(salvage(ShadowsFile, data, mistakes, FIELDS)["shadows"]).items():
        listed = list(read_entries(config, None, shadows, ("shadows", config), mistakes))
        check_names(listed, mistakes)
        entries += listed
    return entries
