import sys

from tiletick.cli import main

sys.exit(main())
