//go:build linux || darwin

// Package blockcache keeps fetched blocks on the disk, for all the processes of one user.
//
// A segment is a sparse file with a table of checksums and then a run of one version's blocks. A block
// counts only if its checksum, which also covers its key and place, is right. Whoever writes it writes
// the same bytes. So nothing is locked or synced, any file may be deleted at any time, and a crash, a
// full disk or damage costs only another fetch.
package blockcache

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"time"

	"modelfs/formats/source/internal/fetch"
)

const (
	segmentBlocks = 128
	sumBytes      = 8
	tableBytes    = 4096
	spareSuffix   = "-spare"
	// touchInterval is how exactly a segment's time tells its last use.
	touchInterval = time.Minute
)

// Blocks are those of one version of a file. They are a [fetch.Store].
type Blocks struct {
	cache *Cache
	name  string
}

// Blocks returns the store of the contents that a key stands for. The key itself is not stored.
func (c *Cache) Blocks(key string) Blocks { return Blocks{c, nameOf(key)} }

func nameOf(key string) string {
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:16])
}

// place returns a block's segment, and where its checksum and its bytes are in it.
func (b Blocks) place(index int64, sparing bool) (path string, sumAt, dataAt int64) {
	slot := index % segmentBlocks
	name := fmt.Sprintf("%s-%d", b.name, index/segmentBlocks)
	if sparing {
		name += spareSuffix
	}
	return filepath.Join(b.cache.Folder, name), slot * sumBytes, tableBytes + slot*fetch.BlockBytes
}

// checksum is two different CRCs, each of which the processor computes faster than a disk reads.
func checksum(name string, index int64, data []byte) (sum [sumBytes]byte) {
	place := fmt.Appendf(nil, "%s %d %d", name, index, len(data))
	for i, table := range []*crc32.Table{crc32.IEEETable, crc32.MakeTable(crc32.Castagnoli)} {
		binary.LittleEndian.PutUint32(sum[4*i:], crc32.Update(crc32.Checksum(place, table), table, data))
	}
	return sum
}

// Get implements [fetch.Store].
func (b Blocks) Get(index int64, block []byte) bool {
	return b.cache.isUsable() && (b.get(index, block, false) || b.get(index, block, true))
}

func (b Blocks) get(index int64, block []byte, sparing bool) bool {
	path, sumAt, dataAt := b.place(index, sparing)
	segment, err := os.Open(path)
	if err != nil {
		return false
	}
	defer segment.Close()
	var sum [sumBytes]byte
	if _, err := segment.ReadAt(sum[:], sumAt); err != nil || sum == [sumBytes]byte{} {
		return false
	}
	if _, err := segment.ReadAt(block, dataAt); err != nil || sum != checksum(b.name, index, block) {
		return false
	}
	if info, err := segment.Stat(); err == nil && time.Since(info.ModTime()) > touchInterval {
		_ = os.Chtimes(path, time.Time{}, time.Now()) // at worst it is dropped too soon
	}
	return true
}

// Put implements [fetch.Store]. What is put sparingly has segments of its own, which are dropped first.
func (b Blocks) Put(index int64, block []byte, sparing bool) bool {
	if !b.cache.reserve(int64(len(block))+tableBytes, sparing) {
		return false
	}
	path, sumAt, dataAt := b.place(index, sparing)
	segment, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return false
	}
	defer segment.Close()
	if _, err := segment.WriteAt(block, dataAt); err != nil {
		return false
	}
	sum := checksum(b.name, index, block)
	_, err = segment.WriteAt(sum[:], sumAt)
	return err == nil
}

// Note returns a small text that [Cache.PutNote] has kept, or nil.
func (c *Cache) Note(key string) []byte {
	if !c.isUsable() {
		return nil
	}
	name := nameOf(key)
	text, _ := os.ReadFile(filepath.Join(c.Folder, name)) // a failure fails the checksum
	if len(text) < sumBytes || [sumBytes]byte(text) != checksum(name, 0, text[sumBytes:]) {
		return nil
	}
	return text[sumBytes:]
}

// PutNote keeps a small text if it can.
func (c *Cache) PutNote(key string, text []byte) {
	if !c.reserve(int64(len(text))+tableBytes, false) {
		return
	}
	name := nameOf(key)
	sum := checksum(name, 0, text)
	_ = os.WriteFile(filepath.Join(c.Folder, name), append(sum[:], text...), 0o600) // half a note is none
}
