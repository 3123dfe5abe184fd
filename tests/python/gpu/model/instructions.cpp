// The PTX instructions that kernels use, after NVIDIA's "Parallel Thread Execution ISA".
//
// The formulas for fragments are the manual's, from "Matrix Fragments for mma.m16n8k16" and its
// sister sections. Nothing here comes from the compiler under test.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <map>
#include <sstream>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "machine.hpp"

namespace model {

namespace {

// A register, which is the asm statement's operand of that number, or else a literal.
struct Term {
    bool is_register;
    uint64_t number;
};

struct Instruction {
    const char *text;
    std::vector<std::string> parts;          // of the name, between its dots
    std::vector<std::vector<Term>> operands; // each a vector in braces, or one term
    void (*run)(const Instruction &, Operand *);
    Term predicate = {false, 1}; // it runs unless this is zero

    bool has(const char *part) const {
        return std::find(parts.begin(), parts.end(), part) != parts.end();
    }
};

const Instruction &decode(const char *text);

long bank_conflicts;
std::unordered_set<const char *> executed;

template <class T> T get(Operand *registers, Term term) {
    T value{};
    if (term.is_register && registers[term.number].bytes != sizeof value) {
        fail(LAUNCH_FAILED, "operand %d has the wrong width", int(term.number));
    }
    memcpy(&value, term.is_register ? registers[term.number].data : &term.number, sizeof value);
    return value;
}

template <class T> void put(Operand *registers, Term term, T value) {
    get<T>(registers, term);
    memcpy(registers[term.number].data, &value, sizeof value);
}

template <class To, class From> To bits_as(From from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

// Floats of 16 bits, by their bits of stored mantissa.

constexpr int F16 = 10, BF16 = 7;

double widen(uint16_t bits, int mantissa) {
    int top = (1 << (15 - mantissa)) - 1;
    int exponent = bits >> mantissa & top;
    int fraction = bits & ((1 << mantissa) - 1);
    double magnitude = exponent == top ? (fraction ? NAN : INFINITY)
                                       : ldexp(fraction + (exponent ? 1 << mantissa : 0),
                                               std::max(exponent, 1) - top / 2 - mantissa);
    return bits >> 15 ? -magnitude : magnitude;
}

uint16_t narrow(float x, int mantissa) {
    int top = (1 << (15 - mantissa)) - 1;
    if (std::isnan(x)) {
        return 0x7fff;
    }
    int exponent = std::clamp(ilogbf(x), 1 - top / 2, top / 2);
    double steps = nearbyint(ldexp(fabs(x), mantissa - exponent));
    double bits =
        std::min<double>(ldexp(exponent + top / 2 - 1, mantissa) + steps, top << mantissa);
    return uint16_t(int(bits) | std::signbit(x) << 15);
}

void convert(const Instruction &i, Operand *r) {
    int mantissa = i.has("f16") ? F16 : BF16;
    if (i.parts.back() != "f32") {
        put(r, i.operands[0][0], float(widen(get<uint16_t>(r, i.operands[1][0]), mantissa)));
    } else {
        put(r, i.operands[0][0], narrow(get<float>(r, i.operands[1][0]), mantissa));
    }
}

// A NaN gives the other operand, and +0 is greater than -0.
template <class T> void extremum(const Instruction &i, Operand *r) {
    T a = get<T>(r, i.operands[1][0]);
    T b = get<T>(r, i.operands[2][0]);
    bool a_is_less = a < b || (a == b && std::signbit(a));
    bool takes_a = std::isnan(b) || (!std::isnan(a) && a_is_less == i.has("min"));
    put(r, i.operands[0][0], takes_a ? a : b);
}

void flushed_power_of_two(const Instruction &i, Operand *r) {
    float power = exp2f(get<float>(r, i.operands[1][0]));
    put(r, i.operands[0][0], std::fpclassify(power) == FP_SUBNORMAL ? 0 : power);
}

void nothing(const Instruction &, Operand *) {
}

char *in_shared_memory(Operand *r, Term address, size_t bytes, bool writes) {
    const Region &shared = running->block->shared;
    char *pointer = shared.start + get<uint32_t>(r, address);
    shared_offset(pointer + bytes - 1);
    check_access(pointer, bytes, bytes, writes);
    return pointer;
}

// A copy may land at any time until it is waited for. So it spoils its destination when it starts,
// and fills it at the last moment.
void start_copy(const Instruction &i, Operand *r) {
    int size = get<int>(r, i.operands[2][0]);
    Copy copy = {in_shared_memory(r, i.operands[0][0], size, true),
                 get<const char *>(r, i.operands[1][0]), get<int>(r, i.operands[3][0]), size};
    if (copy.bytes < 0 || copy.bytes > size) {
        fail(LAUNCH_FAILED, "cp.async takes %d bytes of %d", copy.bytes, size);
    }
    if (copy.bytes > 0) {
        check_access(copy.from, copy.bytes, size, false);
    }
    memset(copy.to, 0xff, size);
    running->groups.back().push_back(copy);
}

void commit_group(const Instruction &, Operand *) {
    running->groups.emplace_back();
}

void wait_group(const Instruction &i, Operand *r) {
    auto &groups = running->groups;
    for (; groups.size() - 1 > get<unsigned>(r, i.operands[0][0]); groups.pop_front()) {
        for (const Copy &copy : groups.front()) {
            check_access(copy.to, copy.size, copy.size, true);
            memset(copy.to, 0, copy.size);
            memcpy(copy.to, copy.from, copy.bytes);
        }
    }
}

void shuffle_butterfly(Thread *const *lanes) {
    const Instruction &i = decode(lanes[0]->instruction);
    uint32_t values[WARP];
    for (int lane = 0; lane < WARP; lane++) {
        values[lane] = get<uint32_t>(lanes[lane]->operands, i.operands[1][0]);
    }
    for (int lane = 0; lane < WARP; lane++) {
        Operand *r = lanes[lane]->operands;
        if (get<int>(r, i.operands[3][0]) != WARP - 1 || get<int>(r, i.operands[4][0]) != -1) {
            fail(LAUNCH_FAILED, "only shuffles of a whole warp are modelled");
        }
        put(r, i.operands[0][0], values[lane ^ (get<int>(r, i.operands[2][0]) & (WARP - 1))]);
    }
}

// Lanes 8 m to 8 m + 7 give the addresses of the rows of matrix m. Four consecutive lanes then get
// one row, two elements each; with .trans, one column.
void load_matrices(Thread *const *lanes) {
    const Instruction &i = decode(lanes[0]->instruction);
    size_t count = i.has("x4") ? 4 : i.has("x2") ? 2 : 1;
    uint16_t matrices[4][8][8];
    // On Turing the other lanes' addresses must be valid too.
    std::for_each(lanes, lanes + WARP, [&](Thread *lane) {
        shared_offset(lane->block->shared.start + get<uint32_t>(lane->operands, i.operands[1][0]));
    });
    for (size_t m = 0; m < count; m++) {
        std::map<uintptr_t, char *> row_in_banks;
        for (int row = 0; row < 8; row++) {
            running = lanes[8 * m + row];
            char *address = in_shared_memory(running->operands, i.operands[1][0], 16, false);
            memcpy(matrices[m][row], address, 16);
            bank_conflicts +=
                row_in_banks.emplace((uintptr_t)address % 128, address).first->second != address;
        }
    }
    bool transposes = i.has("trans");
    for (int lane = 0; lane < WARP; lane++) {
        for (size_t m = 0; m < count; m++) {
            auto element = [&](int j) {
                int row = lane / 4, column = lane % 4 * 2 + j;
                return uint32_t(transposes ? matrices[m][column][row] : matrices[m][row][column]);
            };
            put(lanes[lane]->operands, i.operands[0].at(m), element(0) | element(1) << 16);
        }
    }
}

struct Place {
    int row, column;
};

// Where element i of a lane's fragment is. `g` is the manual's groupID, the lane over 4, and `t`
// its threadID_in_group, the remainder.
using Fragment = Place (*)(int g, int t, int i);

struct Shape {
    int m, n, k;
    Fragment a, b;
};

Place accumulator(int g, int t, int i) {
    return {i < 2 ? g : g + 8, t * 2 + (i & 1)};
}

// By the instruction's shape, and the bits of a factor's element.
const std::map<std::pair<std::string, int>, Shape> shapes = {
    {{"m16n8k8", 16},
     {16, 8, 8, [](int g, int t, int i) { return Place{i < 2 ? g : g + 8, t * 2 + (i & 1)}; },
      [](int g, int t, int i) { return Place{t * 2 + i, g}; }}},
    {{"m16n8k16", 16},
     {16, 8, 16,
      [](int g, int t, int i) {
          return Place{i < 2 || (4 <= i && i < 6) ? g : g + 8, t * 2 + (i & 1) + (i < 4 ? 0 : 8)};
      },
      [](int g, int t, int i) { return Place{t * 2 + (i & 1) + (i < 2 ? 0 : 8), g}; }}},
    {{"m16n8k8", 32},
     {16, 8, 8,
      [](int g, int t, int i) { return Place{i == 0 || i == 2 ? g : g + 8, i < 2 ? t : t + 4}; },
      [](int g, int t, int i) { return Place{i == 0 ? t : t + 4, g}; }}},
    {{"m8n8k16", 8},
     {8, 8, 16, [](int g, int t, int i) { return Place{g, t * 4 + i}; },
      [](int g, int t, int i) { return Place{t * 4 + i, g}; }}},
    {{"m16n8k32", 8},
     {16, 8, 32,
      [](int g, int t, int i) {
          return Place{i < 4 || (8 <= i && i < 12) ? g : g + 8, t * 4 + (i & 3) + (i < 8 ? 0 : 16)};
      },
      [](int g, int t, int i) { return Place{t * 4 + (i & 3) + (i < 4 ? 0 : 16), g}; }}},
};

struct ElementType {
    int bits;
    double (*value)(uint32_t bits);
};

const std::map<std::string, ElementType> element_types = {
    {"f16", {16, [](uint32_t x) { return widen(uint16_t(x), F16); }}},
    {"bf16", {16, [](uint32_t x) { return widen(uint16_t(x), BF16); }}},
    {"tf32", {32, [](uint32_t x) { return double(bits_as<float>(x & 0xffffe000)); }}},
    {"f32", {32, [](uint32_t x) { return double(bits_as<float>(x)); }}},
    {"s8", {8, [](uint32_t x) { return double(int8_t(x)); }}},
    {"u8", {8, [](uint32_t x) { return double(uint8_t(x)); }}},
    {"s32", {32, [](uint32_t x) { return double(int32_t(x)); }}},
};

using Matrix = double[32][32];

// Elements fill each register from its low bits up.
void gather(Matrix &matrix, int elements, Thread *const *lanes, const std::vector<Term> &registers,
            const ElementType &type, Fragment fragment) {
    int in_register = 32 / type.bits;
    for (int lane = 0; lane < WARP; lane++) {
        for (int i = 0; i < elements / WARP; i++) {
            uint32_t word = get<uint32_t>(lanes[lane]->operands, registers.at(i / in_register));
            Place place = fragment(lane >> 2, lane % 4, i);
            matrix[place.row][place.column] = type.value(word >> i % in_register * type.bits);
        }
    }
}

// mma.sync.aligned.shape.row.col.dtype.atype.btype.ctype d, a, b, c
void multiply(Thread *const *lanes) {
    const Instruction &i = decode(lanes[0]->instruction);
    const ElementType &a_type = element_types.at(i.parts[7]);
    const Shape &s = shapes.at({i.parts[3], a_type.bits});
    static Matrix a, b, c;
    gather(a, s.m * s.k, lanes, i.operands[1], a_type, s.a);
    gather(b, s.k * s.n, lanes, i.operands[2], element_types.at(i.parts[8]), s.b);
    gather(c, s.m * s.n, lanes, i.operands[3], element_types.at(i.parts[9]), accumulator);
    bool is_integer = i.parts[6] == "s32";
    for (int lane = 0; lane < WARP; lane++) {
        for (int j = 0; j < s.m * s.n / WARP; j++) {
            Place place = accumulator(lane >> 2, lane % 4, j);
            double sum = c[place.row][place.column];
            for (int k = 0; k < s.k; k++) {
                sum += a[place.row][k] * b[k][place.column];
            }
            put(lanes[lane]->operands, i.operands[0].at(j),
                is_integer ? uint32_t(int64_t(sum)) : bits_as<uint32_t>(float(sum)));
        }
    }
}

template <void (*run)(Thread *const *)> void as_warp(const Instruction &i, Operand *registers) {
    join_warp(i.text, registers, run);
}

// By how the name starts.
const std::pair<const char *, void (*)(const Instruction &, Operand *)> repertoire[] = {
    {"cvt.f32.f16", convert},
    {"cvt.rn.f16.f32", convert},
    {"cvt.rn.bf16.f32", convert},
    {"min.f32", extremum<float>},
    {"max.f32", extremum<float>},
    {"min.f64", extremum<double>},
    {"max.f64", extremum<double>},
    {"ex2.approx.ftz.f32", flushed_power_of_two},
    {"fence.acq_rel.gpu", nothing},
    {"cp.async.cg.shared.global", start_copy},
    {"cp.async.commit_group", commit_group},
    {"cp.async.wait_group", wait_group},
    {"shfl.sync.bfly.b32", as_warp<shuffle_butterfly>},
    {"ldmatrix.sync.aligned.m8n8.", as_warp<load_matrices>},
    {"mma.sync.aligned.", as_warp<multiply>},
};

Instruction parse(const char *text) {
    Instruction parsed = {text};
    int length = 0;
    if (sscanf(text, "{ .reg .pred p; setp.ne.b32 p, %%%lu, 0; @p %n", &parsed.predicate.number,
               &length) == 1) {
        parsed.predicate.is_register = true;
        text += length;
    }
    std::string name(text, strcspn(text, " ;"));
    std::istringstream parts(name);
    for (std::string part; getline(parts, part, '.');) {
        parsed.parts.push_back(part);
    }
    bool is_in_braces = false;
    for (const char *c = text + name.size(); *c; c++) {
        if (*c == '{' || (!is_in_braces && (*c == '%' || isdigit(*c)))) {
            parsed.operands.emplace_back();
        }
        is_in_braces = *c == '{' || (is_in_braces && *c != '}');
        if (bool is_register = *c == '%'; is_register || isdigit(*c)) {
            char *end = nullptr;
            parsed.operands.back().push_back({is_register, strtoull(c + is_register, &end, 0)});
            c = end - 1;
        }
    }
    for (auto [start, run] : repertoire) {
        parsed.run = name.rfind(start, 0) == 0 ? run : parsed.run;
    }
    return parsed;
}

// Modules are never unloaded, so the text's address stands for it.
const Instruction &decode(const char *text) {
    static std::unordered_map<const char *, Instruction> known;
    auto found = known.find(text);
    return (found != known.end() ? found : known.emplace(text, parse(text)).first)->second;
}

} // namespace

void execute(const char *instruction, Operand *operands) {
    const Instruction &decoded = decode(instruction);
    if (!decoded.run) {
        fail(LAUNCH_FAILED, "the model has no %s", instruction);
    }
    if (get<uint32_t>(operands, decoded.predicate) != 0) {
        executed.insert(instruction);
        decoded.run(decoded, operands);
    }
}

// How many rows of a matrix have had to wait for another in the same banks, since the last call.
extern "C" int model_take_bank_conflicts() {
    return int(std::exchange(bank_conflicts, 0));
}

// One of the instructions that have run, which is then forgotten; or null.
extern "C" const char *model_take_instruction() {
    return executed.empty() ? nullptr : executed.extract(executed.begin()).value();
}

} // namespace model
