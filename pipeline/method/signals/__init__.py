"""From readings at any times to screened samples on each valve's own grid."""
