"""The check of a fix, as terminal text."""

from ldai.core.wording import counted, listed
from ldai.experiments.fix_check import FixCheck
from ldai.reports.colours import PLAIN, Paint
from ldai.reports.text import one_line


def render(check: FixCheck, paint: Paint = PLAIN) -> str:
    was = len(check.recovered) + len(check.still_affected) + len(check.missing)
    others = counted(len(check.unharmed) + len(check.regressed), "other")
    counts = f"{len(check.recovered):,} of {was:,} affected traces recovered; "
    counts += f"{len(check.regressed):,} of {others} regressed."
    groups = {"Still affected": check.still_affected, "Not recorded again": check.missing, "Regressed": check.regressed}
    lines = [*check.fail_reasons, *(f"{title}: {listed(names)}" for title, names in groups.items() if names)]
    word = paint("FAIL", "reject") if check.fail_reasons else paint("PASS", "promote")
    return "\n".join([f"{word}  {counts}", *(one_line(line, 2_000) for line in lines)])
