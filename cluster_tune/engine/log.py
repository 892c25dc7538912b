from cluster_tune.store.ledger import Ledger as Log
from cluster_tune.store.ledger import Ledger as MemoryLog

__all__ = ["Log", "MemoryLog"]
