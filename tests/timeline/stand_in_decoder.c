// Stands in for rocprof-trace-decoder, with the entry point and records that its headers document.
// A "trace" is four 64-bit words: code object id, entry address, waves, and what should go wrong.
// Or it is "replay", then the records to give: a byte for the type, one for the count, and their bytes.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef struct { uint64_t address, code_object; } pc;
typedef struct { uint32_t category : 8, stall : 24; int32_t duration; int64_t time; pc at; } inst;
typedef struct {
  uint8_t cu, simd, slot, contexts, spare[12];
  int64_t begin, end;
  uint64_t n_states, n_insts;
  void *states;
  inst *insts;
} wave;
typedef struct { pc at; uint64_t time; uint8_t spare, cu, simd, slot; uint32_t start; } occupancy;
typedef struct { int64_t shader; uint64_t realtime, spare; } realtime;

enum { GFXIP, OCCUPANCY, WAVE = 3, INFO, REALTIME = 7, RT_FREQUENCY, FUTURE = 99 };
enum { LOSE_DATA = 1, CRASH };

typedef int record_callback(int, void *, uint64_t, void *);
typedef int isa_callback(char *, uint64_t *, uint64_t *, pc, void *);

// The count of a wave is that of the instructions behind it.
static int replay(uint8_t *at, uint8_t *end, record_callback *record, isa_callback *isa, void *user) {
  static const int sizes[256] = {[OCCUPANCY] = 32, [WAVE] = 32, [INFO] = 4, [REALTIME] = 24, [RT_FREQUENCY] = 8};
  while (end - at >= 2) {
    int type = at[0], count = at[1], size = count * sizes[type] + (type == WAVE ? sizeof(wave) : 0);
    struct { wave head; inst insts[255]; } copy = {0};
    if (size > end - at - 2) return 4;
    memcpy(&copy, at + 2, size);
    at += 2 + size;
    if (type == WAVE) {
      copy.head.n_insts = count, copy.head.insts = copy.insts;
      for (int i = 0; i < count; i++) isa((char[64]){0}, &(uint64_t){0}, &(uint64_t){64}, copy.insts[i].at, user);
    }
    record(type, type == GFXIP ? (void *)(uintptr_t)count : &copy, type == WAVE ? 1 : count, user);
  }
  return 0;
}

int rocprof_trace_decoder_parse_data(uint64_t (*data)(uint8_t **, uint64_t *, void *), record_callback *record,
                                     isa_callback *isa, void *user) {
  uint8_t *buffer;
  uint64_t size, words[4], hertz = 100000000;
  if (data(&buffer, &size, user) >= 6 && !memcmp(buffer, "replay", 6))
    return replay(buffer + 6, buffer + size, record, isa, user);
  if (size != sizeof words) return 4;
  memcpy(words, buffer, sizeof words);
  if (data(&buffer, &size, user)) return 3;
  if (words[3] == CRASH) abort();
  record(GFXIP, (void *)9, 0, user);
  record(FUTURE, words, 1, user);
  record(RT_FREQUENCY, &hertz, 1, user);
  record(REALTIME, (realtime[]){{0, 500}, {4000, 700}}, 2, user);
  record(OCCUPANCY, (occupancy[]){{.time = 1000, .cu = 3, .start = 1}, {.time = 1300, .cu = 3}}, 2, user);
  for (uint64_t number = 0; number < words[2]; number++) {
    inst insts[8] = {0};
    pc at = {words[1], words[0]};
    int64_t time = 1000;
    for (int i = 0; i < 8; i++) {
      char text[256];
      uint64_t bytes = 0, length = 4;
      int status = isa(text, &bytes, &length, at, user);
      if (status == 2) status = isa(text, &bytes, &length, at, user);
      int stall = i == 1 || i == 4 ? 100 * i : 0;
      insts[i] = (inst){stall ? 9 : 6, stall, stall ? stall : 4, time, status ? (pc){0} : at};
      time += insts[i].duration;
      at.address += bytes;
    }
    record(WAVE, &(wave){.cu = 1, .simd = number, .begin = 1000, .end = time, .n_insts = 8, .insts = insts}, 1, user);
  }
  if (words[3] == LOSE_DATA) record(INFO, &(int){1}, 1, user);
  return 0;
}
