/* Counts the sectors and banks that an access touches, which is exact, and models the caches that serve them. */

enum { WAYS = 8, SECTOR_SHIFT = 5, LINE_SHIFT = 7, BANKS = 32 };

/* Lines of four sectors, of which the least recently used leaves. Returns whether the sector was there. */
static int visit(Warp *w, Cache *cache, u64 sector, int dirty) {
    u64 line = sector >> 2, bit = 1 << (sector & 3);
    Way *set = cache->ways + WAYS * ((line * 0x9E3779B97F4A7C15 >> 32) % cache->sets), *way = set;
    for (Way *other = set; other < set + WAYS && way->line != line; other++)
        if (other->line == line || other->used < way->used) way = other;
    if (way->line != line) {
        if (way->dirty)
            w->arrays[(way->line >> (ARRAY_SHIFT - LINE_SHIFT)) - 1].traffic[TO_DRAM] += __builtin_popcount(way->dirty);
        *way = (Way){line};
    }
    int hit = !!(way->valid & bit);
    way->used = ++w->accesses, way->valid |= bit, way->dirty |= dirty * bit;
    return hit;
}

/* L1 writes through and keeps what it wrote. Reads of an array that all workers share are taken to hit L2. */
static void count_sector(Warp *w, Array *array, u64 sector, int store) {
    u8 *seen = array->seen + (sector & ((1ull << (ARRAY_SHIFT - SECTOR_SHIFT)) - 1));
    array->traffic[TOUCHED_SECTORS] += !*seen, *seen = 1;
    array->traffic[store ? STORE_SECTORS : LOAD_SECTORS]++;
    u64 latency = w->l1.latency;
    if (!visit(w, &w->l1, sector, 0) || store) {
        int hit = (array->space == GLOBAL && !array->worker_bytes) || visit(w, &w->l2, sector, store);
        if (!store) array->traffic[FROM_L2]++, array->traffic[FROM_DRAM] += !hit;
        latency = hit ? w->l2.latency : w->dram_latency;
    }
    w->latency = later(w->latency, latency);
}

/* Adds a value to a list that lacks it, and says whether it did. */
static inline int is_new(u64 *list, int *length, u64 value) {
    for (int k = *length; k--;)
        if (list[k] == value) return 0;
    list[(*length)++] = value;
    return 1;
}

/* Shared memory serves one word from each bank in a wavefront. */
static int wavefronts(const u64 *offsets, u32 lanes, int bytes) {
    u64 words[BANKS][32];
    int depths[BANKS] = {0}, most = 0;
    EACH(l, lanes)
        for (u64 word = offsets[l] / 4; 4 * word < offsets[l] + bytes; word++)
            if (is_new(words[word % BANKS], depths + word % BANKS, word)) most = later(most, depths[word % BANKS]);
    return most;
}

/* Each sector or wavefront delays a load by one more cycle. Local memory interleaves the lanes' words. */
static void count_access(Warp *w, const Op *op, Array **arrays, const u64 *offsets, u32 lanes) {
    Array *first = arrays[__builtin_ctz(lanes)];
    int store = op->kind != LOAD, bytes = op->bytes * op->elements, count = 0;
    if (first->space == SHARED) {
        count = wavefronts(offsets, lanes, bytes), w->latency = w->l1.latency;
        first->traffic[SHARED_ACCESSES]++, first->traffic[SHARED_WAVEFRONTS] += count;
    } else {
        u64 sectors[32];
        EACH(l, lanes) {
            u64 at = arrays[l]->space == LOCAL ? (offsets[l] & ~3ull) * 32 + l * later(bytes, 4) : offsets[l];
            u64 sector = ((u64)(arrays[l] - w->arrays + 1) << ARRAY_SHIFT | at) >> SECTOR_SHIFT;
            if (is_new(sectors, &count, sector)) count_sector(w, arrays[l], sector, store);
        }
        first->traffic[store ? STORES : LOADS]++;
    }
    if (op->kind != STORE) w->latency += count;
}
