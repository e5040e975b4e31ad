"""Until the command line imports this from the package."""

from polyseme.analysis.senses.uses import collect_uses as collect_uses
