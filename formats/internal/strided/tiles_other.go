//go:build !amd64

package strided

func transposeTiles([]byte, int, []byte, int, int, int, int) bool { return false }
