from .changes.run import change as change
from .probes.senses import probe_senses as probe_senses
from .probes.tags import probe_tags as probe_tags
from .senses.explorer import explore as explore
from .senses.uses import collect_uses as collect_uses
from .similarity import similar as similar
