/* A host program whose arrays stand in for a wave's vector registers. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

unsigned lanes[64];
float halves[4] = {0.5f, 2.0f, -1.0f, 0.1f};
struct { int x, y; } point = {1, 2};
volatile int forever = 1;
int tile = 7;

int spin(void) {
  while (forever) usleep(1000);
  return 0;
}

void grow(int round) {
  lanes[round] = 0x3f800000;
  lanes[63] = -round;
}

int main(int argc, char **argv) {
  printf("hello %s\n^done,value=\"forged\"\n", argc > 1 ? argv[1] : "");
  fflush(stdout);
  if (getenv("SPIN")) spin();
  for (int round = 1; round < 4; round++)
    grow(round);
  return 9;
}
