// Fills tiles with elements from anywhere in an interleaved tensor. gather.py describes the tables and the arguments.
//
// It runs on both data-movement processors of a core and uses no compute unit, so 32-bit values keep every bit. It
// uses only what ttnn 0.60.1 and 0.81.1 both offer. The dataflow API's header moved between them, and the firmware
// has already included it.

namespace gather {

enum Format : uint32_t { WORD, BFLOAT16, BFLOAT8 };

constexpr uint32_t PROCESSOR = get_compile_time_arg_val(0);  // also the index of its circular buffer
constexpr uint32_t SOURCE_FORMAT = get_compile_time_arg_val(1);
constexpr uint32_t RESULT_FORMAT = get_compile_time_arg_val(2);
constexpr bool SOURCE_IN_DRAM = get_compile_time_arg_val(3);
constexpr bool RESULT_IN_DRAM = get_compile_time_arg_val(4);
constexpr uint32_t BLOCK_BYTES = get_compile_time_arg_val(5);
constexpr uint32_t SCRATCH_BYTES = get_compile_time_arg_val(6);
constexpr bool CONVERTS = RESULT_FORMAT != SOURCE_FORMAT;

// A read's two addresses must agree modulo 64 on Blackhole and 32 on Wormhole. So every read starts a whole number of
// blocks into a page, and lands on a multiple of 64.
constexpr uint32_t ALIGNMENT = 64;
constexpr uint32_t SIDE = 32, FACE_SIDE = 16, FACE = FACE_SIDE * FACE_SIDE, ELEMENTS = SIDE * SIDE;
constexpr uint32_t EXPONENTS = ELEMENTS / FACE_SIDE;
constexpr uint32_t RESULT_BYTES =
    RESULT_FORMAT == WORD ? 4 * ELEMENTS : (RESULT_FORMAT == BFLOAT16 ? 2 * ELEMENTS : EXPONENTS + ELEMENTS);
constexpr uint32_t NONE = 0xFFFFFFFF, SIGN = 0x80000000, INFINITE = 0x7F800000;

template <uint32_t format>
struct Stored {
    using Type = uint32_t;
};
template <>
struct Stored<BFLOAT16> {
    using Type = uint16_t;
};
using Element = Stored<SOURCE_FORMAT>::Type;
constexpr uint32_t BLOCK = BLOCK_BYTES / sizeof(Element);

struct Row {
    uint32_t address, group, list;
};
struct Column {
    uint32_t address, group;
};
union Tile {
    uint32_t words[ELEMENTS];
    Element elements[ELEMENTS];
    uint16_t halves[2 * ELEMENTS];
    uint8_t bytes[4 * ELEMENTS];
};
struct Scratch {
    Row rows[SIDE];
    Column columns[SIDE];
    Tile picked, converted;
    Element blocks[SIDE * BLOCK];
};
static_assert(BLOCK_BYTES % ALIGNMENT == 0 && sizeof(Row[SIDE]) % ALIGNMENT == 0);
static_assert(sizeof(Scratch) + ALIGNMENT <= SCRATCH_BYTES, "the circular buffer is too small");

inline uint32_t l1(const volatile void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

inline uint32_t float_bits(Element value) { return uint32_t{value} << (32 - 8 * sizeof(Element)); }

inline bool is_nan(uint32_t bits) { return (bits & ~SIGN) > INFINITE; }

// Unsigned numbers in the order of the floats, with NaN on top.
inline uint32_t rank(Element value) {
    const uint32_t bits = float_bits(value);
    return is_nan(bits) ? NONE : (bits & SIGN ? ~bits : bits | SIGN);
}

// value / 2^shift to the nearest whole number, ties to even.
inline uint32_t rounded(uint32_t value, uint32_t shift) {
    return (value + (1u << (shift - 1)) - 1 + ((value >> shift) & 1)) >> shift;
}

// Where a row of a tile starts. Its columns from 16 on lie one face further.
inline uint32_t row_start(uint32_t row) { return row / FACE_SIDE * 2 * FACE + row % FACE_SIDE * FACE_SIDE; }

// 16 values share the largest of their exponents. Each keeps a sign and 7 bits, the leading one included.
inline void pack_bfloat8(const volatile Element* from, volatile uint8_t* codes, volatile uint8_t& shared) {
    uint32_t largest = 0;
#pragma GCC unroll 16
    for (uint32_t i = 0; i < FACE_SIDE; ++i) {
        const uint32_t exponent = float_bits(from[i]) & INFINITE;
        largest = exponent > largest ? exponent : largest;
    }
    shared = largest >> 23;
    for (uint32_t i = 0; largest && i < FACE_SIDE; ++i) {
        const uint32_t bits = float_bits(from[i]), exponent = bits & INFINITE;
        const uint32_t shift = 17 + ((largest - exponent) >> 23);
        if (exponent && shift <= 24) {
            const uint32_t size = rounded((bits & 0x7FFFFF) | 0x800000, shift);
            codes[i] = size ? (size > 127 ? 127 : size) | (bits & SIGN) >> 24 : 0;
        }
    }
}

// The 16 values from `first` on, into a tile of zeros.
inline void convert(const volatile Tile& from, volatile Tile& to, uint32_t first) {
    if constexpr (RESULT_FORMAT == BFLOAT8) {
        pack_bfloat8(from.elements + first, to.bytes + EXPONENTS + first, to.bytes[first / FACE_SIDE]);
    } else {
#pragma GCC unroll 16
        for (uint32_t i = 0; i < FACE_SIDE; ++i) {
            const uint32_t bits = float_bits(from.elements[first + i]);
            if constexpr (RESULT_FORMAT == WORD) {
                to.words[first + i] = bits;
            } else {
                to.halves[first + i] = is_nan(bits) ? 0x7FC0 : rounded(bits, 16);
            }
        }
    }
}

// From the zeros that the firmware keeps in L1. A read barrier must follow.
inline void clear(volatile Tile& tile, uint32_t bytes) {
    for (uint32_t done = 0; done < bytes; done += MEM_ZEROS_SIZE) {
        noc_async_read(get_noc_addr(MEM_ZEROS_BASE), l1(tile.bytes + done), MEM_ZEROS_SIZE);
    }
}

// The NoC does not wait for the processor's stores. A load that follows them does, once its value is used.
inline void finish_stores(volatile Tile& tile) {
    volatile uint32_t& last = tile.words[RESULT_BYTES / 4 - 1];
    last = last;
    uint32_t value = last;
    asm volatile("and %0, %0, %0" : "+r"(value) : : "memory");
}

// The source, behind one block of L1 for each column of a tile.
class Source {
public:
    Source(uint32_t base, uint32_t page_bytes, uint32_t page_bits, volatile Element* blocks) :
        pages{base, page_bytes}, page_bits(page_bits), blocks(blocks) {
        for (uint32_t& each : held) {
            each = NONE;
        }
    }

    // One row of a tile. All its reads are in flight at once.
    void pick(const Row& row, const volatile Column* columns, uint32_t width, volatile Element* to, bool is_first) {
        const Element zero = 0;
        const volatile Element *from[SIDE], *block = nullptr;
        uint32_t slots = 0, start = -BLOCK;  // a block that no tensor has
#pragma GCC unroll 4
        for (uint32_t i = 0; i < width; ++i) {
            if (columns[i].group != row.group) {
                from[i] = &zero;
                continue;
            }
            const uint32_t address = row.address + columns[i].address;
            if (address - start >= BLOCK) {
                start = address & -BLOCK;
                block = fetch(start, slots++);
            }
            from[i] = block + (address - start);
        }
        noc_async_read_barrier();
        for (uint32_t left = 0; left < width; left += FACE_SIDE, to += FACE) {
            const uint32_t count = width - left < FACE_SIDE ? width - left : FACE_SIDE;
            if (is_first) {
#pragma GCC unroll 16
                for (uint32_t i = 0; i < count; ++i) {
                    to[i] = *from[left + i];
                }
            } else {
                for (uint32_t i = 0; i < count; ++i) {
                    if (const Element value = *from[left + i]; rank(value) > rank(to[i])) {
                        to[i] = value;
                    }
                }
            }
        }
    }

private:
    volatile Element* fetch(uint32_t start, uint32_t slot) {
        volatile Element* const block = blocks + slot * BLOCK;
        if (held[slot] != start) {
            held[slot] = start;
            const uint32_t page = start >> page_bits, offset = (start - (page << page_bits)) * sizeof(Element);
            const uint32_t left = pages.aligned_page_size - offset;
            noc_async_read(pages.get_noc_addr(page, offset), l1(block), left < BLOCK_BYTES ? left : BLOCK_BYTES);
        }
        return block;
    }

    const InterleavedAddrGen<SOURCE_IN_DRAM> pages;
    const uint32_t page_bits;
    volatile Element* const blocks;
    uint32_t held[SIDE];
};

inline void read_page(const InterleavedAddrGen<true>& table, uint32_t page, volatile void* to) {
    noc_async_read(table.get_noc_addr(page), l1(to), table.page_size);
    noc_async_read_barrier();
}

inline void run() {
    const auto argument = [](int index) { return get_common_arg_val<uint32_t>(index); };
    auto& scratch = *reinterpret_cast<volatile Scratch*>((get_write_ptr(PROCESSOR) + ALIGNMENT - 1) & -ALIGNMENT);
    Source source(argument(0), argument(4), argument(5), scratch.blocks);
    const InterleavedAddrGen<true> rows{argument(1), sizeof(scratch.rows)}, lists{argument(2), sizeof(scratch.columns)};
    const InterleavedAddrGen<RESULT_IN_DRAM> result{argument(3), RESULT_BYTES};
    const uint32_t taps = argument(6), bands = argument(7), width = argument(8), across = (width + SIDE - 1) / SIDE;
    const uint32_t share = argument(9), cores = argument(10), grid_width = argument(11);
    const uint32_t core = get_absolute_logical_y() * grid_width + get_absolute_logical_x();
    const uint32_t first = (PROCESSOR * cores + core) * share;
    volatile Tile& tile = CONVERTS ? scratch.converted : scratch.picked;

    uint32_t loaded = NONE;
    // Down the result and then across, so that neighbouring tiles share their columns, and often their blocks.
    for (uint32_t n = first; n < first + share && n < bands * across; ++n) {
        const uint32_t band = n % bands, place = n / bands;
        const uint32_t used = place + 1 < across ? SIDE : width - place * SIDE;
        clear(scratch.picked, ELEMENTS * sizeof(Element));
        clear(scratch.converted, CONVERTS ? RESULT_BYTES : 0);
        for (uint32_t tap = 0; tap < taps; ++tap) {
            read_page(rows, band * taps + tap, scratch.rows);
            for (uint32_t i = 0; i < SIDE; ++i) {
                if (scratch.rows[i].group == NONE) {
                    continue;
                }
                const Row row{scratch.rows[i].address, scratch.rows[i].group, scratch.rows[i].list};
                if (const uint32_t page = row.list * across + place; page != loaded) {
                    read_page(lists, loaded = page, scratch.columns);
                }
                source.pick(row, scratch.columns, used, scratch.picked.elements + row_start(i), tap == 0);
                for (uint32_t face = 0; CONVERTS && tap + 1 == taps && face * FACE_SIDE < used; ++face) {
                    convert(scratch.picked, scratch.converted, row_start(i) + face * FACE);
                }
            }
        }
        finish_stores(tile);
        noc_async_write(l1(&tile), result.get_noc_addr(band * across + place), RESULT_BYTES);
        noc_async_write_barrier();
    }
}

}  // namespace gather

void kernel_main() { gather::run(); }
