"""Images -> arrays: faces, crops and frozen backbones. Only `export_backbone` imports torch."""
