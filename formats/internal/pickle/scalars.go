package pickle

import (
	"bytes"
	"encoding/binary"
	"math/big"
	"slices"
	"strings"
)

// hold counts a value of n bytes that is kept in memory.
func (m *machine) hold(n int) {
	const overhead = 64
	m.heldBytes += overhead + n
	if m.heldBytes > maxHeldBytes {
		m.Failf("its strings and numbers take more than the limit of %d MiB", maxHeldBytes>>20)
	}
}

func (m *machine) span(length uint64, isText bool) *Span {
	m.hold(0)
	return &Span{m.Slice(m.Count("the length of a string", length, 1)), isText}
}

// text reads a str. That of Python 2 may hold any bytes.
func (m *machine) text(length uint64) any {
	if length > maxShortBytes {
		return m.span(length, true)
	}
	m.hold(int(length))
	return string(m.Bytes(int(length)))
}

func (m *machine) line() string {
	ahead := m.Peek(int(max(min(m.Left(), maxShortBytes), 1)))
	length := bytes.IndexByte(ahead[:min(len(ahead), maxShortBytes)], '\n')
	if length < 0 && m.Left() >= maxShortBytes {
		m.damaged("has an argument that does not end")
	}
	if length < 0 {
		length = len(ahead) // one more than there is, so the cursor says that the file is truncated
	}
	return strings.TrimSuffix(string(m.Bytes(length+1)), "\n")
}

func (m *machine) global(module, name string) Global {
	if module == "__builtin__" { // Python 2's name, which protocol 2 keeps
		module = "builtins"
	}
	m.hold(len(module) + len(name))
	return Global(module + "." + name)
}

// binaryInteger reads two's complement, lowest byte first.
func (m *machine) binaryInteger(length uint64) any {
	if 0 < length && length <= 8 {
		var word [8]byte
		copy(word[8-length:], m.Bytes(int(length)))
		return int64(binary.LittleEndian.Uint64(word[:])) >> (64 - 8*length)
	}
	digits := []byte(m.String("an integer", length, maxIntegerBytes))
	slices.Reverse(digits)
	n := new(big.Int).SetBytes(digits)
	if len(digits) > 0 && int8(digits[0]) < 0 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), 8*uint(len(digits))))
	}
	return m.integer(n)
}

// decimalInteger reads protocol 1's long integers and bools.
func (m *machine) decimalInteger() any {
	digits := strings.TrimSuffix(m.line(), "L")
	if digits == "00" || digits == "01" {
		return digits == "01"
	}
	n, ok := new(big.Int).SetString(digits, 10)
	if !ok {
		m.damaged("has a malformed integer")
		return nil
	}
	return m.integer(n)
}

func (m *machine) integer(n *big.Int) any {
	m.hold(2 * n.BitLen()) // far more than its size, since conversions are slow
	if n.IsInt64() {
		return n.Int64()
	}
	return BigInt(n.String())
}
