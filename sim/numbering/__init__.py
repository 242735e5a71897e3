"""Value numbering: shows that overlapping stores write the same bytes whatever the data.

A launch is run with a 64-bit number in place of each element. An element of an input is numbered by its address, a
value that depends on no input by its bits, and a result by a hash of the op and of its operands' numbers. So equal
numbers mean the same function of the same inputs. The data are never read, and cannot make two stores agree by luck.

`numbers` has the hashes and `memory` the numbers of stored bytes. `tiles` numbers a tile program, and `machine` a
program that exists only as a machine's instructions.
"""
