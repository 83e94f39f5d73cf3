/* Hash table keys. A short label's key is its bytes and its length. A long label's key has a
 * hash. */
#pragma once

#include "../simd.h"
#include "../strings.h"

#define MAX_SHORT_BYTES 15
#define HASH_SEED_HIGH 0x9e3779b97f4a7c15
#define HASH_SEED_LOW 0xd6e8feb86659fd93

/* Tags that the last byte of a key contains instead of a length. */
enum { UNKNOWN_TAG = MAX_SHORT_BYTES + 1, LONG_TAG, EMPTY_TAG };

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "keys are laid out for little-endian machines"
#endif

typedef VECTOR_OF(uint64_t, 16) key_v;

INLINE uint64_t load_uint64(const char *bytes) {
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

#define LOW_BYTES_MASK(bytes) \
    ((bytes) <= 0 ? 0 : (bytes) >= 8 ? ~0ull : (1ull << (8 * (bytes) & 63)) - 1)
#define KEY_MASK(n) {{LOW_BYTES_MASK(n), LOW_BYTES_MASK(n - 8)}, {0, (uint64_t)(n) << 56}}

/* Indexed by length: the mask of the label's bytes in a key, and the length byte. */
static const struct {
    key_v text_mask, tag;
} KEY_MASKS[] = {KEY_MASK(0),
                 KEY_MASK(1),
                 KEY_MASK(2),
                 KEY_MASK(3),
                 KEY_MASK(4),
                 KEY_MASK(5),
                 KEY_MASK(6),
                 KEY_MASK(7),
                 KEY_MASK(8),
                 KEY_MASK(9),
                 KEY_MASK(10),
                 KEY_MASK(11),
                 KEY_MASK(12),
                 KEY_MASK(13),
                 KEY_MASK(14),
                 KEY_MASK(15),
                 {{0, 0}, {0, (uint64_t)UNKNOWN_TAG << 56}}};

/* Returns the key of the first `length` of 16 bytes. Above MAX_SHORT_BYTES, the key matches no
 * label. */
INLINE key_v make_short_key(key_v bytes, uint64_t length) {
    length = MIN(length, (uint64_t)UNKNOWN_TAG);
    return (bytes & KEY_MASKS[length].text_mask) | KEY_MASKS[length].tag;
}

INLINE label_key_t vector_to_key(key_v words) { return (label_key_t){words[0], words[1]}; }

INLINE int get_tag(uint64_t high) { return (int)(high >> 56); }

INLINE bool are_keys_equal(label_key_t a, label_key_t b) {
    return !((a.low ^ b.low) | (a.high ^ b.high));
}

/* XOR of both halves of a 128-bit product, which depends on every bit of both words. */
INLINE uint64_t hash_words(uint64_t low, uint64_t high) {
    __uint128_t product = (__uint128_t)(low ^ HASH_SEED_LOW) * (high ^ HASH_SEED_HIGH);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Reads only `length` bytes of `text`. */
INLINE label_key_t make_key(const char *text, int64_t length) {
    if (length > MAX_SHORT_BYTES) {
        uint64_t hash = hash_words(load_uint64(text + length - 16), load_uint64(text + length - 8));
        for (int64_t offset = 0; offset < length - 16; offset += 16)
            hash = hash_words(load_uint64(text + offset), load_uint64(text + offset + 8) + hash);
        return (label_key_t){hash, (uint64_t)LONG_TAG << 56 | (uint64_t)length};
    }
    uint64_t low = 0, high = 0;
    if (length > 8)
        low = load_uint64(text), high = load_uint64(text + length - 8) >> 8 * (16 - length);
    else
        for (int64_t offset = 0; offset < length; offset++)
            low |= (uint64_t)(uint8_t)text[offset] << 8 * offset;
    return (label_key_t){low, high | (uint64_t)length << 56};
}

INLINE bool are_long_texts_equal(const char *first, const char *second, int64_t length) {
    key_v difference =
        *(const key_v *)(first + length - 16) ^ *(const key_v *)(second + length - 16);
    for (int64_t offset = 0; offset < length - 16; offset += 16)
        difference |= *(const key_v *)(first + offset) ^ *(const key_v *)(second + offset);
    return !(difference[0] | difference[1]);
}
