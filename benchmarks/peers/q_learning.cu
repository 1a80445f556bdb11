// Q-learning on a problem with four actions, with one run in each thread.
//
// The compiler is given STATES, OUTCOMES, STARTS, and IN_SHARED_MEMORY, which says where the tables are kept.
// A row of Q is one 16-byte load, the current row stays in registers, and no choice takes a branch.

// xoshiro128++ (Blackman and Vigna, 2021), seeded by SplitMix64 (Steele, Lea and Flood, 2014).
struct Generator {
    unsigned a, b, c, d;

    __device__ static unsigned long long mixed(unsigned long long z) {
        z *= 0x9E3779B97F4A7C15ull;
        z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ull;
        z = (z ^ (z >> 27)) * 0x94D049BB133111EBull;
        return z ^ (z >> 31);
    }

    __device__ explicit Generator(unsigned seed) {
        const unsigned long long first = mixed(2ull * seed + 1), second = mixed(2ull * seed + 2);
        a = (unsigned)first, b = (unsigned)(first >> 32), c = (unsigned)second, d = (unsigned)(second >> 32);
    }

    __device__ unsigned bits() {
        const unsigned result = __funnelshift_l(a + d, a + d, 7) + a, shifted = b << 9;
        c ^= a, d ^= b, b ^= c, a ^= d, c ^= shifted;
        d = __funnelshift_l(d, d, 11);
        return result;
    }
};

struct __align__(8) Outcome {
    unsigned next_state;  // Its top bit says that the episode terminates.
    float reward;
};

__device__ inline float largest(float4 row) { return fmaxf(fmaxf(row.x, row.y), fmaxf(row.z, row.w)); }

// One word serves twice: it decides whether to explore, and a multiple of it picks among the candidates.
__device__ inline unsigned epsilon_greedy(float4 row, unsigned explore_below, unsigned bits) {
    const float top = largest(row);
    const bool explores = bits < explore_below;
    const unsigned first = explores | (row.x == top);
    const unsigned second = first + (explores | (row.y == top));
    const unsigned third = second + (explores | (row.z == top));
    const unsigned rank = __umulhi(bits * 0x9E3779B9u, third + (explores | (row.w == top)));
    return (first <= rank) + (second <= rank) + (third <= rank);
}

__device__ inline unsigned start_state(const unsigned* __restrict__ starts, Generator& generator) {
    return starts[STARTS > 1 ? __umulhi(generator.bits(), STARTS) : 0];
}

// `thresholds` is [state, action, OUTCOMES - 1], and `outcomes` is [state, action, OUTCOMES].
// `tables` has room for each thread of the grid. `rewards` and `episodes` are [run, point], and the rest are [run].
extern "C" __global__ void q_learning(
    const unsigned* __restrict__ thresholds, const Outcome* __restrict__ outcomes, const unsigned* __restrict__ starts,
    float4* __restrict__ tables, float* __restrict__ rewards, unsigned* __restrict__ episodes,
    unsigned* __restrict__ truncated, bool* __restrict__ diverged,
    unsigned runs, unsigned points, unsigned steps_per_point, unsigned limit, unsigned explore_below,
    float alpha, float gamma) {
    const unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;
#if IN_SHARED_MEMORY
    // A block is one warp. Its rows are interleaved, so that a thread keeps to its own banks in every state.
    extern __shared__ float4 block_tables[];
    float4* const q = block_tables + threadIdx.x;
    const unsigned stride = 32;
#else
    float4* const q = tables + (unsigned long long)thread * STATES;
    const unsigned stride = 1;
#endif
    for (unsigned run = thread; run < runs; run += gridDim.x * blockDim.x) {
        float4 row = make_float4(0, 0, 0, 0);
        for (unsigned s = 0; s < STATES; s++) q[s * stride] = row;
        Generator generator(run);
        unsigned state = start_state(starts, generator), age = 0, ended = 0, cut_off = 0;
        float updated = 0;
        for (unsigned point = 0; point < points; point++) {
            float total = 0;
            for (unsigned step = 0; step < steps_per_point; step++) {
                const unsigned action = epsilon_greedy(row, explore_below, generator.bits());
                const unsigned pair = 4 * state + action;
                unsigned drawn = pair * OUTCOMES;
#if OUTCOMES > 1
                const unsigned bits = generator.bits() >> 1;
#pragma unroll
                for (unsigned k = 0; k < OUTCOMES - 1; k++) drawn += thresholds[pair * (OUTCOMES - 1) + k] <= bits;
#endif
                const Outcome outcome = outcomes[drawn];
                const bool terminated = outcome.next_state >> 31;
                unsigned next_state = outcome.next_state & 0x7FFFFFFFu;
                const float4 next_row = q[next_state * stride];
                const float old = action & 2 ? (action & 1 ? row.w : row.z) : (action & 1 ? row.y : row.x);
                updated = old + alpha * (outcome.reward + (terminated ? 0.0f : gamma) * largest(next_row) - old);
                reinterpret_cast<float*>(q + state * stride)[action] = updated;
                total += outcome.reward;

                const bool over = terminated | (++age == limit);
                if (over) {
                    next_state = start_state(starts, generator);
                    age = 0, ended += 1, cut_off += !terminated;
                }
                row = next_row;
                if (over | (next_state == state)) row = q[next_state * stride];
                state = next_state;
            }
            rewards[(unsigned long long)run * points + point] = total / steps_per_point;
            episodes[(unsigned long long)run * points + point] = ended;
        }
        truncated[run] = cut_off;
        diverged[run] = !isfinite(updated);
    }
}
