// The entry point. Threads share the work out by tiles of tokens.
#include "block.h"

typedef struct {
  int first, tokens;
} Tile;

// As many for each thread.
static int tile_count(int tokens, int threads) {
  return (tokens + TILE * threads - 1) / (TILE * threads) * threads;
}

// Each is of whole strips but the last, and about as long as the rest.
static Tile tile_at(int index, int tiles, int tokens) {
  int strips = (tokens + STRIP - 1) / STRIP;
  int first = strips * index / tiles * STRIP, end = strips * (index + 1) / tiles * STRIP;
  return (Tile){first, least(end, tokens) - first};
}

// Takes `x`, (count, width), through the blocks in place. `qkv` and `panels` are room to work in:
// (3, count, width), and (2, count + PANEL, width).
void run_blocks(const Block *blocks, int depth, float *x, float *qkv, int16_t *panels, int count,
                int threads) {
  int width = blocks->qkv.inputs, padded = (count + PANEL - 1) / PANEL * PANEL;
  int tiles = tile_count(count, threads);
  Head heads[width / HEAD];
#pragma omp parallel num_threads(threads)
  for (const Block *block = blocks; block < blocks + depth; block++) {
#pragma omp for schedule(dynamic)
    for (int index = 0; index < tiles; index++) {
      Tile tile = tile_at(index, tiles, count);
      project(block, x + tile.first * width, tile.tokens, qkv + tile.first * HEAD, count);
    }
#pragma omp for schedule(dynamic)
    for (int c = 0; c < width; c += HEAD) {
      Head *head = &heads[c / HEAD];
      int16_t *keys = panels + 2 * c * padded, *values = keys + HEAD * padded;
      *head = (Head){.tokens = count, .padded = padded, .keys = keys, .values = values};
      lay_out(qkv + (width + c) * count, qkv + (2 * width + c) * count, head);
    }
#pragma omp for schedule(dynamic)
    for (int index = 0; index < tiles; index++) {
      Tile tile = tile_at(index, tiles, count);
      add_attention(block, x + tile.first * width, tile.tokens, qkv + tile.first * HEAD, heads);
      add_perceptron(block, x + tile.first * width, tile.tokens);
    }
  }
}
