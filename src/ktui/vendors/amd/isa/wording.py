"""The phrases that descriptions are made of."""


def _table(text: str) -> dict[str, str]:
    """Each line is names, a colon, and the phrase that they share."""
    rows = (line.split(": ", 1) for line in text.strip().splitlines())
    return {name: phrase for names, phrase in rows for name in names.split()}


ARITHMETIC = _table("""
mov: copies a
movk: a sign-extended 16-bit constant
cmov cmovk: copies a if SCC is set
cselect: a if SCC is set, else b
cndmask: b where the mask's bit for the lane is set, else a
add: a + b
addk: adds a 16-bit constant to the result register
add_co: a + b, and the carry out as a mask
addc addc_co add_co_ci: a + b + the carry in, and the carry out
add3: a + b + c
sub: a - b
sub_co: a - b, and the borrow out as a mask
subb subb_co sub_co_ci: a - b - the borrow in, and the borrow out
subrev: b - a
subrev_co: b - a, and the borrow out as a mask
subbrev subbrev_co subrev_co_ci: b - a - the borrow in, and the borrow out
mul mul_dx9_zero: a × b
mulk: multiplies the result register by a 16-bit constant
mul_lo: the low half of a × b
mul_hi: the high half of a × b
mad mad_co: a × b + c
mac: adds a × b to the result register
fma fma_dx9_zero: a × b + c, rounded once
fmac: adds a × b to the result register, rounded once
fmaak madak: a × b + a constant
fmamk madmk: a × a constant + b
fma_mix fma_mixlo fma_mixhi mad_mix mad_mixlo mad_mixhi: a × b + c, each in half or single precision
dot2 dot4 dot8: the dot product of the packed elements of a and b, plus c
dot2c dot4c dot8c dot2acc: adds the dot product of the packed elements of a and b to the result register
sad sad_hi msad: the sum of the absolute differences of a and b, plus c
abs: the magnitude of a
absdiff: the magnitude of a - b
min minimum: the smaller of a and b
max maximum: the larger of a and b
min3 minimum3: the smallest of a, b and c
max3 maximum3: the largest of a, b and c
med3: the middle one of a, b and c
minmax minimummaximum: max(min(a, b), c)
maxmin maximumminimum: min(max(a, b), c)
add_min: min(a + b, c)
add_max: max(a + b, c)
and: a & b
or: a | b
xor: a ^ b
not: ~a
nand: ~(a & b)
nor: ~(a | b)
xnor: ~(a ^ b)
andn1 and_not0: ~a & b
andn2 and_not1: a & ~b
orn1 or_not0: ~a | b
orn2 or_not1: a | ~b
or3: a | b | c
xor3: a ^ b ^ c
and_or: (a & b) | c
xad: (a ^ b) + c
bitop2 bitop3: the bitwise function of its sources that the truth table gives
lshl: a << b
lshr: a >> b, filling with zeros
ashr ashr_pk: a >> b, keeping the sign
lshlrev: b << a
lshrrev: b >> a, filling with zeros
ashrrev: b >> a, keeping the sign
lshl_add: (a << b) + c
lshl_or: (a << b) | c
add_lshl: (a + b) << c
lshl1_add: 2a + b
lshl2_add: 4a + b
lshl3_add: 8a + b
lshl4_add: 16a + b
alignbit: the low word of a:b shifted right by c bits
alignbyte: the low word of a:b shifted right by c bytes
perm: builds a word from the bytes of a and b that c selects
bfe: extracts a bit field of a, given its start and width
bfi: the bits of b where a is set, and of c elsewhere
bfm: a run of a ones that starts at bit b
brev bfrev: a with its bits reversed
bcnt: the number of ones in a, plus b
bcnt0: the number of zeros in a
bcnt1: the number of ones in a
ff0: the position of the lowest zero in a, or -1
ff1 ffbl ctz: the position of the lowest one in a, or -1
flbit ffbh clz cls: the number of leading bits of a before the first significant one, or -1
bitset0: clears bit a of the result register
bitset1: sets bit a of the result register
bitcmp0: sets SCC if bit b of a is clear
bitcmp1: sets SCC if bit b of a is set
bitreplicate: doubles each bit of a
sext: a, sign-extended
pack pack_ll: joins the low halves of a and b
pack_lh: joins the low half of a and the high half of b
pack_hl: joins the high half of a and the low half of b
pack_hh: joins the high halves of a and b
sat_pk sat_pk4: clamps and packs the elements of a
wqm: turns on all four lanes of each quad that has one on
quadmask: one bit for each quad of a that has a lane on
swap: exchanges two registers
rcp rcp_iflag: approximately 1 / a
rsq: approximately 1 / √a
sqrt: approximately √a
exp: approximately 2 to the power of a
log: approximately the base-2 logarithm of a
sin: the sine of 2πa
cos: the cosine of 2πa
tanh: approximately tanh(a)
ldexp: a × 2 to the power of b
frexp_mant: the mantissa of a
frexp_exp: the exponent of a
fract: the fractional part of a
floor: a rounded down
ceil: a rounded up
trunc: a rounded towards zero
rndne: a rounded to the nearest whole number, ties to even
div_scale: scales an operand so that a division by steps cannot overflow
div_fmas: the last multiply-add of a division, undoing its scaling
div_fixup: fixes the special cases of a quotient
trig_preop: a piece of 2/π, for reducing an angle
prng: the next value of a pseudo-random sequence
mbcnt_lo: b plus the ones of mask a below this lane, among lanes 0 to 31
mbcnt_hi: b plus the ones of mask a below this lane, among lanes 32 to 63
movrels: copies the register that lies M0 places after a
movreld: copies a to the register that lies M0 places after the result
movrelsd: copies a register, with M0 added to both numbers
""")
"""By mnemonic without its unit and types. The sources are a, b and c."""

CONTROL = _table("""
s_nop: Idles for its operand plus one cycles, to cover a hazard.
v_nop: Does nothing, but takes a VALU slot.
s_endpgm: Ends the wave.
s_code_end v_illegal: Padding: running it raises an illegal-instruction fault.
s_version: Marks the ISA version for tools. Does nothing.
s_branch: Jumps to the label.
s_cbranch_: Jumps to the label if a debug condition holds.
s_cbranch_scc0: Jumps to the label if SCC is clear.
s_cbranch_scc1: Jumps to the label if SCC is set.
s_cbranch_vccz: Jumps to the label if no bit of VCC is set.
s_cbranch_vccnz: Jumps to the label if any bit of VCC is set.
s_cbranch_execz: Jumps to the label if no lane is on.
s_cbranch_execnz: Jumps to the label if any lane is on.
s_getpc s_get_pc: Reads the address of the next instruction.
s_setpc s_set_pc: Jumps to the address in a register pair.
s_add_pc: Jumps by a distance from the next instruction.
s_swappc s_swap_pc s_call: Calls a function, saving the return address.
s_rfe: Returns from the trap handler.
s_trap: Enters the trap handler.
s_sethalt: Halts the wave, or lets it go on.
s_waitcnt: Waits until each named counter of unfinished memory operations is at most its number.
s_waitcnt_vscnt s_wait_storecnt: Waits until at most this many vector stores are unfinished.
s_wait_loadcnt: Waits until at most this many vector loads are unfinished.
s_wait_loadcnt_dscnt: Waits on vector loads (high byte) and LDS operations (low byte) at once.
s_wait_storecnt_dscnt: Waits on vector stores (high byte) and LDS operations (low byte) at once.
s_wait_dscnt: Waits until at most this many LDS operations are unfinished.
s_wait_kmcnt: Waits for scalar loads and messages. They finish in any order, so only 0 proves anything.
s_wait_asynccnt: Waits until at most this many asynchronous copies between memory and LDS are unfinished.
s_wait_tensorcnt: Waits until at most this many tensor copies are unfinished.
s_wait_xcnt: Waits until at most this many memory instructions have yet to translate their addresses.
s_wait_samplecnt s_wait_bvhcnt s_wait_expcnt: Waits until at most this many such operations remain.
s_wait_idle: Waits for everything that the wave has started.
s_wait_event: Waits for an event from outside the wave.
s_wait_alu s_waitcnt_depctr: Waits for VALU results (va_vdst), or for memory to read its VGPRs (vm_vsrc).
s_delay_alu: Hints which earlier ALU result the next instructions wait for. It affects only speed.
s_barrier: Waits until every wave of the workgroup gets here. It does not wait for memory.
s_barrier_signal: Tells a barrier that this wave has arrived, and goes on.
s_barrier_wait: Waits until every wave has signalled the barrier.
s_barrier_init s_barrier_join s_barrier_leave: Sets up, joins or leaves a named barrier.
s_get_barrier_state: Reads the state of a barrier.
s_sleep s_monitor_sleep: Puts the wave to sleep for about 64 cycles times its operand.
s_wakeup: Wakes the sleeping waves of the workgroup.
s_setprio: Sets the wave's priority for issuing instructions.
s_clause: Keeps the next instructions together, so that no other wave's come between.
s_sendmsg: Sends a message to the hardware around the wave.
s_getreg: Reads a field of a hardware register.
s_setreg: Writes a field of a hardware register, such as the float mode or the dependency mode.
s_round_mode s_denorm_mode: Sets how floats are rounded, or whether denormals are kept.
s_set_vgpr_msb: Sets the top two bits of the VGPR numbers of each source and the result, to reach past v255.
s_set_gpr_idx_: Changes the run-time index that is added to VGPR numbers.
s_set_gpr_idx_on: From here on, adds a run-time index to the numbers of the chosen VGPR operands.
s_set_gpr_idx_off: Stops adding an index to VGPR numbers.
s_setvskip: Skips all vector instructions while bit b of a is set.
s_alloc_vgpr: Asks for a different number of VGPRs.
s_prefetch_inst s_inst_prefetch s_set_inst_prefetch: Fetches instructions into the cache ahead of their use.
s_prefetch_data s_buffer_prefetch global_prefetch flat_prefetch: Fetches data into a cache ahead of its use.
s_icache_inv: Empties the instruction cache.
s_dcache s_gl1_inv: Empties or writes back the scalar data cache.
buffer_inv buffer_gl buffer_wbinv global_inv: Drops cached data, so that later loads see others' stores.
buffer_wbl2 global_wb: Writes dirty cache lines back to memory.
s_memtime s_memrealtime s_get_shader_cycles: Reads a 64-bit clock.
s_ttracedata: Writes a marker into the thread trace.
s_incperflevel s_decperflevel: Steps a performance counter.
v_readfirstlane: Copies the value of the first lane that is on into an SGPR.
v_readlane: Copies the value of one lane into an SGPR, whether or not it is on.
v_writelane: Writes a scalar into one lane, whether or not it is on.
v_accvgpr_read: Copies an accumulator register to a VGPR.
v_accvgpr_write: Copies a VGPR or a constant to an accumulator register.
v_accvgpr_mov: Copies one accumulator register to another.
v_permlane: Moves values between the lanes of the wave.
v_permlane16: Each lane reads a chosen lane of its own row of 16.
v_permlanex16: Each lane reads a chosen lane of the neighbouring row of 16.
v_permlane64: Swaps the two halves of the wave.
v_permlane16_swap: Swaps the odd 16-lane rows of one register with the even rows of another.
v_permlane32_swap: Swaps the upper 32 lanes of one register with the lower 32 of another.
v_wmma_ld_scale v_mfma_ld_scale: Hands the block scales to the matrix instruction that follows.
v_interp: Interpolates a vertex attribute.
ds_bpermute: Each lane reads the value of the lane that it names. Uses the LDS crossbar but no LDS memory.
ds_permute: Each lane sends its value to the lane that it names. Uses the LDS crossbar but no LDS memory.
ds_swizzle: Exchanges values between lanes in a fixed pattern, without touching LDS memory.
ds_append ds_consume: Adds or takes the number of active lanes to or from a counter in LDS.
ds_nop: Does nothing, but passes through the LDS pipe.
tensor_load_to_lds: Starts the tensor engine copying the tile that the descriptor gives from memory to LDS.
tensor_store_from_lds: Starts the tensor engine copying the tile that the descriptor gives from LDS to memory.
image_sample image_gather: Samples a texture.
image_get: Reads a property of an image.
image_bvh: Tests a ray against a node of a bounding-volume tree.
v_cvt_pk_u8_f32: Converts the float a to an unsigned byte, and puts that in byte b of c.
v_pk_mov_b32: In each lane: makes a pair of one word of a and one of b.
v_mad_u64_u32 v_mad_co_u64_u32 v_mad_nc_u64_u32: In each lane: unsigned 32-bit a × b + 64-bit c, in 64 bits.
v_mad_i64_i32 v_mad_co_i64_i32 v_mad_nc_i64_i32: In each lane: signed 32-bit a × b + 64-bit c, in 64 bits.
exp: Exports a position or a colour to the graphics pipeline.
""")
"""By the start of the mnemonic."""

MEMORY_EXTRAS = {
    r"^2|2addr": "at each of two addresses",
    r"st64|stride64": "whose offsets count in 64 elements",
    r"_tr": "transposed across the lanes for a matrix instruction",
    r"^_lds|to_lds": "straight into LDS",
    r"from_lds": "straight from LDS",
    r"async": "counted by asynccnt",
    r"addtid": "at an address that grows with the lane",
    r"d16_hi": "using the high half of the register",
    r"d16(?!_hi)": "using the low half of the register",
    r"sbyte|sshort|_i8|_i16": "sign-extended",
}
"""By a pattern in what follows the verb."""
