"""Any network that embeds pictures, into a model folder for the runtime."""

from edgefsl_export.exporter import export_model, export_timm
from edgefsl_export.parity import ParityReport

__all__ = ["ParityReport", "export_model", "export_timm"]
