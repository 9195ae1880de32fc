"""Times shadow-diff's redactor on the text in a file. Prints microseconds."""

import sys
import timeit
from pathlib import Path

from shadow.redact import Redactor

text, redactor = Path(sys.argv[1]).read_text(), Redactor()
print(min(timeit.repeat(lambda: redactor.redact_value(text), number=20, repeat=5)) / 20 * 1e6)
