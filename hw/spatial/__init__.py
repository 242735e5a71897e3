"""A spatial dataflow machine: an array of cores with their own SRAM, joined by networks on chip."""
