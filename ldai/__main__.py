"""`python -m ldai`."""

from ldai.cli.main import main

main()
