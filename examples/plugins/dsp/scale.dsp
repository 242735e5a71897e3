# Triples x.
fetch
set IN ALU
wait IN ALU
scale 3
set ALU OUT
wait ALU OUT
put
