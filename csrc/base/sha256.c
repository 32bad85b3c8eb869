/* SHA-256 as FIPS 180-4 defines it, and with its names. */
#include "base/sha256.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { BLOCK_BYTES = 64, LENGTH_BYTES = 8, ROUNDS = 64, STATE_WORDS = 8 };

static const uint32_t round_constants[ROUNDS] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};

static uint32_t rotate(uint32_t word, int bits)
{
    return word >> bits | word << (32 - bits);
}

static void expand(const uint8_t *block, uint32_t w[ROUNDS])
{
    for (int t = 0; t < 16; t++, block += 4)
        w[t] = (uint32_t)block[0] << 24 | (uint32_t)block[1] << 16 | (uint32_t)block[2] << 8 |
               block[3];
    for (int t = 16; t < ROUNDS; t++)
        w[t] = (rotate(w[t - 2], 17) ^ rotate(w[t - 2], 19) ^ w[t - 2] >> 10) + w[t - 7] +
               (rotate(w[t - 15], 7) ^ rotate(w[t - 15], 18) ^ w[t - 15] >> 3) + w[t - 16];
}

static void compress(uint32_t state[STATE_WORDS], const uint8_t *block)
{
    enum { A, B, C, D, E, F, G, H };
    uint32_t w[ROUNDS], v[STATE_WORDS];
    expand(block, w);
    memcpy(v, state, sizeof v);
    for (int t = 0; t < ROUNDS; t++) {
        const uint32_t t1 = v[H] + (rotate(v[E], 6) ^ rotate(v[E], 11) ^ rotate(v[E], 25)) +
                            ((v[E] & v[F]) ^ (~v[E] & v[G])) + round_constants[t] + w[t];
        const uint32_t t2 = (rotate(v[A], 2) ^ rotate(v[A], 13) ^ rotate(v[A], 22)) +
                            ((v[A] & v[B]) ^ (v[A] & v[C]) ^ (v[B] & v[C]));
        memmove(&v[B], &v[A], sizeof v - sizeof v[A]);
        v[E] += t1;
        v[A] = t1 + t2;
    }
    for (int i = 0; i < STATE_WORDS; i++) state[i] += v[i];
}

elk_sha256 elk_sha256_of(const void *data, size_t size)
{
    uint32_t state[STATE_WORDS] = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                                   0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};
    const uint8_t *bytes = data;
    const size_t rest = size % BLOCK_BYTES;
    for (size_t at = 0; at < size - rest; at += BLOCK_BYTES) compress(state, bytes + at);

    uint8_t tail[2 * BLOCK_BYTES] = {0};
    if (rest) memcpy(tail, bytes + size - rest, rest);
    tail[rest] = 0x80;
    const size_t tail_bytes = rest < BLOCK_BYTES - LENGTH_BYTES ? BLOCK_BYTES : sizeof tail;
    for (size_t i = 0; i < LENGTH_BYTES; i++)
        tail[tail_bytes - 1 - i] = (uint8_t)((uint64_t)size * 8 >> 8 * i);
    for (size_t at = 0; at < tail_bytes; at += BLOCK_BYTES) compress(state, tail + at);

    elk_sha256 digest;
    for (size_t i = 0; i < STATE_WORDS; i++)
        snprintf(digest.hex + 8 * i, sizeof digest.hex - 8 * i, "%08" PRIx32, state[i]);
    return digest;
}
