package diagnose

import (
	"bytes"
	"fmt"

	"modelfs/internal/once"
)

const (
	decompress = "decompress it first"
	unpack     = "unpack it and open the model inside"
	saveAgain  = "load it with its own library and save the weights as safetensors"
	oldGGML    = "convert the original again with a current llama.cpp"
	torchSave  = "load it in Python and save it with torch.save"

	plainPickle = "a plain pickle, which torch.save did not write"
)

// A kind is a sort of file that people bring, and that modelfs does not read.
type kind struct {
	is           func(head []byte) bool
	what, remedy string
}

var kinds = []kind{
	{IsTar, "a tar archive", unpack},
	{magic(0, "\x1f\x8b\x08"), "compressed with gzip", decompress},
	{magic(0, "\x28\xb5\x2f\xfd"), "compressed with zstd", decompress},
	{magic(0, "\xfd7zXZ\x00"), "compressed with xz", decompress},
	{magic(4, "1AY&SY"), "compressed with bzip2", decompress},
	{magic(0, "\x04\x22\x4d\x18"), "compressed with LZ4", decompress},
	{magic(0, "7z\xbc\xaf\x27\x1c"), "a 7z archive", unpack},
	{magic(0, "Rar!\x1a\x07"), "a RAR archive", unpack},
	{magic(0, "PK\x03\x04"), "a zip archive, but neither a PyTorch checkpoint nor an .npz file", unpack},
	{magic(0, "\x89HDF\r\n\x1a\n"), "an HDF5 file, such as Keras writes", saveAgain},
	{magic(4, "TFL3"), "a TFLite model", saveAgain},
	{magic(4, "ORTM"), "a model in ONNX Runtime's ORT format", "open the .onnx file that it was made from"},
	{magic(4, "ET12"), "an ExecuTorch program", "open the checkpoint that it was made from"},
	{magic(4, "PTMF"), "a PyTorch Mobile flatbuffer", "open the checkpoint that it was made from"},
	{magic(0, "algg"), "a LoRA adapter in the old ggml format (ggla), which predates GGUF", oldGGML},
	{magic(0, "PAR1"), "a Parquet table", saveAgain},
	{isPickle, plainPickle, torchSave},
	{isOldPickle, plainPickle, torchSave},
	{isMsgpack, "a msgpack map, such as Flax writes", saveAgain},
}

// Foreign says what a file is and what to do with it, if it starts as a known kind that modelfs does not read.
func Foreign(head []byte) error {
	for _, k := range kinds {
		if k.is(head) {
			return fmt.Errorf("it is %s; %s", k.what, k.remedy)
		}
	}
	return nil
}

func magic(off int, text string) func(head []byte) bool {
	return func(head []byte) bool { return HasAt(head, off, text) }
}

// HasAt reports whether head has text at an offset.
func HasAt(head []byte, off int, text string) bool {
	return bytes.HasPrefix(head[min(off, len(head)):], []byte(text))
}

// IsTar reports whether a file starts as a tar archive.
func IsTar(head []byte) bool { return HasAt(head, 257, "ustar") }

// isPickle looks for the protocol, from 2 to 5, and then a frame or an opcode that can start a value.
func isPickle(head []byte) bool {
	return len(head) > 2 && head[0] == 0x80 && 2 <= head[1] && head[1] <= 5 &&
		bytes.IndexByte([]byte("\x95c}](X"), head[2]) >= 0
}

// isOldPickle is for protocols 0 and 1, as Python 2 wrote by default. They have no magic number, so
// it looks for a dict, a list or a class, and then the opcode that makes it the memo's first entry.
func isOldPickle(head []byte) bool { return oldPickleStart().Match(head) }

var oldPickleStart = once.Regexp(`^(\([dl]|[}\]]|c[\w.]+\n\w+\n)(p[01]\n|q[\x00\x01])`)

// isMsgpack looks for a map whose first key is short text.
func isMsgpack(head []byte) bool {
	const fixMap, map16, fixStr = 0x80, 0xde, 0xa0
	var key []byte
	switch {
	case len(head) > 1 && head[0]&0xf0 == fixMap:
		key = head[1:]
	case len(head) > 3 && head[0] == map16:
		key = head[3:]
	default:
		return false
	}
	length := int(key[0]) - fixStr
	isUnusual := func(r rune) bool { return r < ' ' || r > '~' }
	return 0 < length && length < min(32, len(key)) && !bytes.ContainsFunc(key[1:1+length], isUnusual)
}
