package fermion

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"modelfs/formats/codec"
	"modelfs/internal/cpulevel"
	"modelfs/internal/guardpage"
)

// A trial runs one kernel on random input of one length, all against one edge of a page.
type trial struct {
	*testing.T
	random *rand.Rand
	edge   guardpage.Edge
	n      int
}

// input returns size random bytes below limit.
func (t trial) input(size, limit int) []byte {
	b := guardpage.Alloc(t, size, t.edge)
	for i := range b {
		b[i] = byte(t.random.IntN(limit))
	}
	return b
}

func (t trial) expect(got, want []byte) {
	t.Helper()
	if !bytes.Equal(got, want) {
		t.Fatalf("%s, length %d: got %v, want %v", cpulevel.Current(), t.n, got, want)
	}
}

func eachTrial(t *testing.T, run func(t trial)) {
	for range cpulevel.Each() {
		random := rand.New(rand.NewPCG(1, 2))
		for _, n := range []int{0, 1, 7, 15, 16, 17, 31, 32, 33, 64, 100, 20_000} {
			for _, edge := range guardpage.Edges {
				run(trial{t, random, edge, n})
			}
		}
	}
}

func digitsByDivision(trits []byte) (digits []byte) {
	for _, b := range trits {
		digits = append(digits, b%3, b/3%3, b/9%3, b/27%3, b/81)
	}
	return digits
}

func TestCountZeros(t *testing.T) {
	eachTrial(t, func(t trial) {
		trits := t.input(t.n, largestTrits+1)
		want := bytes.Count(digitsByDivision(trits), []byte{zeroDigit})
		if zeros, largest := countZeros(trits); zeros != want || largest > largestTrits {
			t.Fatalf("length %d: got %d zeros and a byte %d, want %d", t.n, zeros, largest, want)
		}
		for at := range min(t.n, 100) {
			trits[at] = largestTrits + 1
			if _, largest := countZeros(trits); largest != trits[at] {
				t.Fatalf("length %d: missed the invalid byte at %d", t.n, at)
			}
			trits[at] = 0
		}
	})
}

func TestExpandTrits(t *testing.T) {
	eachTrial(t, func(t trial) {
		trits, codes := t.input(t.n, largestTrits+1), t.input(tritsPerByte*t.n+3, 256)
		expandTrits(codes, trits)
		t.expect(codes[:tritsPerByte*t.n], digitsByDivision(trits))
	})
}

func TestMarkHi(t *testing.T) {
	eachTrial(t, func(t trial) {
		for _, kinds := range []int{1, 3} { // with one kind, no digit is zero and the whole plane is used
			first := t.random.IntN(20)
			codes, plane := t.input(t.n+step, kinds)[:t.n], t.input(bitRoom(first+t.n), 256)
			want, bit := slices.Clone(codes), first
			for i, digit := range want {
				if digit != zeroDigit {
					want[i] |= plane[bit/8] >> (bit % 8) & 1 * isHi
					bit++
				}
			}
			if next := markHi(codes, plane, first); next != bit {
				t.Fatalf("length %d: the next bit is %d, want %d", t.n, next, bit)
			}
			t.expect(codes, want)
		}
	})
}

func TestLookUpAndTranslate(t *testing.T) {
	eachTrial(t, func(t trial) {
		codes, table := t.input(t.n, 8), t.input(32, 256)
		var wantValues, wantBytes []byte
		for _, code := range codes {
			wantValues, wantBytes = append(wantValues, table[4*code:][:4]...), append(wantBytes, 0x11*code)
		}
		values, translated := t.input(4*t.n, 256), t.input(t.n, 256)
		lookUp(codec.Floats(values), codes, (*levels)(codec.Floats(table)))
		translate(translated, codes, 0x77_66_55_44_33_22_11_00)
		t.expect(values, wantValues)
		t.expect(translated, wantBytes)
	})
}

func TestUnpackInt6(t *testing.T) {
	eachTrial(t, func(t trial) {
		src, dst := t.input(groupBytes*t.n, 256), t.input(groupLen*t.n, 256)
		var want []byte
		for g := range slices.Chunk(src, groupBytes) {
			for field := range groupLen {
				want = append(want, byte((int(g[0])|int(g[1])<<8|int(g[2])<<16)>>(6*field)&63-32))
			}
		}
		unpackInt6(dst, src)
		t.expect(dst, want)
	})
}
