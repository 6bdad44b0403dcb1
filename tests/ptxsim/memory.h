/* Loads, stores and atomics, with the checks for stray accesses and races. */

/* A race may have been declared harmless, so the kernel goes on after one. */
static void fault(Warp *w, int kind, Array *array) {
    if (!w->faults[w->pc * FAULTS + kind]++) w->fault_arrays[w->pc * FAULTS + kind] = array ? array - w->arrays + 1 : 0;
    w->stopped |= kind < READ_AFTER_WRITE;
}

/* The array at an address, and the offset in it. Arrays lie so far apart that no stray access lands in another. */
static inline Array *locate(Warp *w, const Op *op, u64 address, int bytes, u64 *offset) {
    u64 k = (address >> ARRAY_SHIFT) - 1;
    *offset = address & ((1ull << ARRAY_SHIFT) - 1);
    if (op->space != GLOBAL || k + 1 == WINDOW) {
        k = w->first_variable + ((u32)address >> VARIABLE_SHIFT) - 1, *offset &= (1 << VARIABLE_SHIFT) - 1;
        if (k < w->first_variable) k = -1;
    }
    Array *array = k < w->array_count ? w->arrays + k : 0;
    if (!array || *offset + bytes > array->bytes) fault(w, OUT_OF_BOUNDS, array);
    else if (*offset & (bytes - 1)) fault(w, MISALIGNED_ACCESS, array);
    else if (array->worker_bytes && *offset - w->block * array->worker_bytes >= array->worker_bytes)
        fault(w, SCRATCH_OF_ANOTHER_WORKER, array);
    return w->stopped ? 0 : array;
}

/* Whether some lane of the earlier ones is not some lane of these. */
static inline int differ(u32 earlier, u32 these) { return earlier != these || these & (these - 1); }

static inline int in_earlier_block(Warp *w, Array *array, u32 epoch) {
    return epoch < w->block_epoch && epoch >= w->launch_epoch && array->space == GLOBAL;
}

/* Two lanes race if they touch one element, one of them to change it, with no bar.warp.sync in between. */
static inline void check_read(Warp *w, Array *array, Shadow *s, u32 lanes) {
    if (s->written == w->epoch && differ(s->writers, lanes)) fault(w, READ_AFTER_WRITE, array);
    if (in_earlier_block(w, array, s->written)) fault(w, RACE_BETWEEN_BLOCKS, array);
    s->readers = (s->read == w->epoch ? s->readers : 0) | lanes, s->read = w->epoch;
}

static inline void check_change(Warp *w, Array *array, Shadow *s, u32 lane) {
    if (s->written == w->epoch && differ(s->writers, lane)) fault(w, WRITE_AFTER_WRITE, array);
    if (s->read == w->epoch && differ(s->readers, lane)) fault(w, WRITE_AFTER_READ, array);
    if (in_earlier_block(w, array, s->written) || in_earlier_block(w, array, s->read))
        fault(w, RACE_BETWEEN_BLOCKS, array);
    s->writers = (s->written == w->epoch ? s->writers : 0) | lane, s->written = w->epoch;
}

#define SHADOWS(s, array, at, bytes) \
    for (Shadow *s = array->shadow + (at >> array->item_shift), \
                *_last = array->shadow + ((at + bytes - 1) >> array->item_shift); s <= _last; s++)

static inline int all_alike(const u64 *values) {
    u64 differences = 0;
    EVERY(l) differences |= values[l] ^ values[0];
    return !differences;
}

/* Each active lane's access to elements of this size. Where all lanes load one address, the first stands for all. */
static inline __attribute__((always_inline)) void transfer_sized(Warp *w, const Op *op, u32 active, int bytes) {
    Array *arrays[32];
    u64 offsets[32], *addresses = w->registers[op->in[0]];
    int alike = op->kind == LOAD && active == ALL && all_alike(addresses), spare_bits = 64 - 8 * bytes;
    u32 visited = 0;
    EACH(l, active) {
        Array *array = arrays[l] = locate(w, op, addresses[l] + op->offset, bytes * op->elements, offsets + l);
        if (!array) return;
        alike &= array->space != LOCAL, visited |= 1u << l;
        u32 lanes = alike ? ALL : 1u << l;
        u64 at = offsets[l] + (array->space == LOCAL ? l * array->bytes : 0);
        for (int k = 0; k < op->elements; k++, at += bytes) {
            u64 old = 0, new = w->registers[op->in[k + 1]][l];
            memcpy(&old, array->data + at, bytes);
            int undefined = array->defined && memchr(array->defined + at, 0, bytes);
            if (op->kind == LOAD) {
                SHADOWS(s, array, at, bytes) check_read(w, array, s, lanes);
                if (undefined) w->undefined[op->out[k]] |= lanes;
            } else {
                if (op->kind == ATOMIC) {
                    if (undefined) return fault(w, UNDEFINED_VALUE, array);
                    new = ((Combiner *)op->handler)(old, new);
                } else if (undefined || memcmp(&old, &new, bytes)) {
                    SHADOWS(s, array, at, bytes) check_change(w, array, s, lanes);
                }
                memcpy(array->data + at, &new, bytes);
                if (array->defined) memset(array->defined + at, 1, bytes);
            }
            u64 *loaded = w->registers[op->out[k]];
            loaded[l] = old = op->is_signed ? (u64)((s64)(old << spare_bits) >> spare_bits) : old;
            if (alike) EVERY(j) loaded[j] = old;
        }
        if (alike) break;
    }
    if (w->l1.sets && visited) count_access(w, op, arrays, offsets, visited);
}

static void transfer(Warp *w, const Op *op, u32 active) {
    if (op->bytes == 8) transfer_sized(w, op, active, 8);
    else if (op->bytes == 4) transfer_sized(w, op, active, 4);
    else if (op->bytes == 2) transfer_sized(w, op, active, 2);
    else transfer_sized(w, op, active, 1);
}
