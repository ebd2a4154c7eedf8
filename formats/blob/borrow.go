package blob

import (
	"cmp"
	"fmt"
	"math/bits"
	"runtime/debug"
	"sync"
)

// A Lender is a blob that can show its bytes in place, which saves a copy. Use it through [Borrow].
type Lender interface {
	// Lend returns the n > 0 bytes at off, which lie inside the blob, or nil if it cannot lend them.
	// The loan is nil when there is nothing to return.
	Lend(off int64, n int) ([]byte, Loan)
}

// A Loan keeps lent bytes valid.
type Loan interface {
	// Return ends the loan. An error means that the bytes may have changed while they were lent,
	// so whatever was computed from them is void.
	Return() error
}

func lend(b Blob, off int64, n int) ([]byte, Loan) {
	if lender, ok := b.(Lender); ok {
		return lender.Lend(off, n)
	}
	return nil, nil
}

// Loans hands out input bytes and scratch space for the length of one call to [Borrow].
// Neither may be kept after it, or touched by another goroutine.
type Loans struct {
	loans   []Loan
	scratch []*[]byte
}

var (
	loansPool = sync.Pool{New: func() any { return new(Loans) }}
	// scratchPools[i] holds buffers of 1<<i bytes.
	scratchPools [bits.UintSize]sync.Pool
)

// Borrow runs use and returns what it borrowed. It is the one place where mapped files are touched,
// so it is also the fault guard: a mapping that was truncated or whose disk fails gives an error
// instead of SIGBUS, inside assembly too.
func Borrow(use func(in *Loans) error) (err error) {
	in := loansPool.Get().(*Loans)
	defer func(previous bool) {
		debug.SetPanicOnFault(previous)
		// A changed file is the better explanation of whatever else went wrong.
		err = cmp.Or(in.settle(), err)
		switch cause := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			err = cmp.Or(err, fmt.Errorf("%w at %#x", ErrFault, cause.Addr()))
		default:
			if err == nil {
				panic(cause)
			}
		}
	}(debug.SetPanicOnFault(true))
	return use(in)
}

func (in *Loans) settle() (err error) {
	for _, loan := range in.loans {
		err = cmp.Or(err, loan.Return())
	}
	for _, buffer := range in.scratch {
		scratchPools[bits.TrailingZeros(uint(len(*buffer)))].Put(buffer)
	}
	clear(in.loans)
	clear(in.scratch)
	in.loans, in.scratch = in.loans[:0], in.scratch[:0]
	loansPool.Put(in)
	return err
}

// Get returns the n bytes of b at off, read-only: in place if b can lend them, else as a copy.
// Each call on a file costs a system call, so ask for few large ranges.
func (in *Loans) Get(b Blob, off int64, n int) ([]byte, error) {
	if p := in.InPlace(b, off, n); p != nil {
		return p, nil
	}
	p := in.Scratch(n)
	return p, Fill(b, p, off)
}

// InPlace is [Loans.Get] without the fallback: it returns nil rather than copy.
// It suits a range that is too large to copy and of which little will be touched.
func (in *Loans) InPlace(b Blob, off int64, n int) []byte {
	if n <= 0 || off < 0 || off > b.Size()-int64(n) {
		return nil
	}
	p, loan := lend(b, off, n)
	if loan != nil {
		in.loans = append(in.loans, loan)
	}
	return p
}

// Scratch returns n bytes of arbitrary content.
func (in *Loans) Scratch(n int) []byte {
	const smallest = 1 << 10
	class := bits.Len(uint(max(n, smallest) - 1))
	buffer, _ := scratchPools[class].Get().(*[]byte)
	if buffer == nil {
		buffer = new(make([]byte, 1<<class))
	}
	in.scratch = append(in.scratch, buffer)
	return (*buffer)[:n:n]
}
