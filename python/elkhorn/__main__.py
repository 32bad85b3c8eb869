"""`python -m elkhorn`."""

from .cli import main

raise SystemExit(main())
