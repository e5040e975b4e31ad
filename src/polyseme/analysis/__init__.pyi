from .explorer import explore as explore
from .senses import probe_senses as probe_senses
from .tags import probe_tags as probe_tags
from .uses import collect_uses as collect_uses
