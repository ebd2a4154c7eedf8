//go:build !amd64

package blob

import "hash/crc32"

func updateCRC(crc uint32, p []byte) uint32 { return crc32.Update(crc, crc32.IEEETable, p) }
