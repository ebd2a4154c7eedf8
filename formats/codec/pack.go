package codec

import "modelfs/internal/recast"

// The packers are the inverses of the unpackers, and take eight codes at a time too.

// pack fills packed with the width bits of each code from bit at upwards, in the order of [unpack].
func pack(packed, codes []byte, run int, width, at uint) {
	mask := eachByte * (uint64(1)<<width - 1)
	words, eights := recast.Slice[uint64](packed), recast.Slice[uint64](codes)
	perRun, fields := run/8, 8/int(width)
	for ; len(words) > 0; words, eights = words[perRun:], eights[perRun*fields:] {
		for i := range perRun {
			var word uint64
			for from := i + perRun*(fields-1); from >= 0; from -= perRun {
				word = word<<(width%8) | eights[from]>>(at%8)&mask
			}
			words[i] = word
		}
	}
}

// packNibbles is pack for 32 codes of four bits in one run, which is too short for its loops.
func packNibbles(packed, codes []byte) {
	const low = 0x0F * eachByte
	to, from := (*[16]byte)(packed), (*[32]byte)(codes)
	le.PutUint64(to[:], le.Uint64(from[:])&low|le.Uint64(from[16:])&low<<4)
	le.PutUint64(to[8:], le.Uint64(from[8:])&low|le.Uint64(from[24:])&low<<4)
}

// packBits is the inverse of [unpackBits].
func packBits(packed, codes []byte, at uint) {
	const toTopByte = 0x01_02_04_08_10_20_40_80 // moves the lowest bit of byte k to bit 56+k
	for i := range packed {
		packed[i] = byte(le.Uint64(codes[8*i:]) >> (at % 8) & eachByte * toTopByte >> 56)
	}
}

// packTrits is the inverse of [unpackTrits]. A byte is rounded up, so that tripling it loses no digit.
func packTrits(run, codes []byte) {
	const digits, numbers = 5, 243
	for i := 0; i < len(run); i += 4 {
		var four uint32
		for at := i; at < digits*len(run); at += len(run) {
			four *= 3
			if at < len(codes) {
				four += le.Uint32(codes[at:])
			}
		}
		for k := range 4 {
			run[i+k] = byte((four>>(8*k)&0xFF*256 + numbers - 1) / numbers)
		}
	}
}

// putField is the inverse of [field], for bits that are still zero.
func putField(packed []byte, width, i int, value byte) {
	bit := uint(i * width)
	packed[bit/8] |= value & (1<<width - 1) << (bit % 8)
}
