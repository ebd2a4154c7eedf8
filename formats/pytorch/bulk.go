package pytorch

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"modelfs/formats/blob"
	"modelfs/formats/internal/pickle"
)

// Metadata can be too much to list: a long history of losses, or a config with every class label to
// which each layer refers. Then the bulky values that hold no tensor give way to a note each.

const (
	// textPerValue is how many bytes of text weigh as much as a value.
	textPerValue = 64
	// longTextBytes is the size past which a text is summed only once, and without holding it in memory.
	longTextBytes = 1 << 20
	// surveyBytesPerByte bounds the names and text that a survey sums, for each byte of the pickle.
	surveyBytesPerByte = 64
)

// leaves lists all of a tree if it can, and otherwise leaves out ever smaller values.
func (t tree) leaves() ([]leaf, error) {
	leaves, err := t.leavesBut(nil)
	for _, maxWeight := range []int64{1 << 12, 1 << 4} {
		if _, tooMuch := errors.AsType[sizeError](err); !tooMuch {
			break
		}
		var notes map[any]string
		notes, err = t.findBulk(maxWeight)
		if err == nil {
			leaves, err = t.leavesBut(notes)
		}
	}
	return leaves, err
}

// A survey is a walk that keeps no leaves, so the limits on memory do not hold for it.
type survey struct {
	maxWeight int64
	tally
	scratch []byte
	// longTexts holds the checksum of each that was met.
	longTexts map[any]int64
}

// A tally sums up the leaves so far. The difference of two describes those in between.
type tally struct {
	tensors, weight int64
	// checksum lets diff and hash tell apart values that are left out.
	checksum uint32
}

// findBulk returns a note for each value that holds no tensor and weighs more than so many values.
func (t tree) findBulk(maxWeight int64) (map[any]string, error) {
	w := t.walker(map[any]string{})
	w.survey = &survey{maxWeight: maxWeight, longTexts: map[any]int64{}}
	w.valuesLeft = int64(t.Opcodes + maxExtraValues)
	w.bytesLeft = surveyBytesPerByte*t.Bytes + maxExtraTextBytes
	w.walk(t.Value)
	return w.notes, w.err
}

// weigh adds a leaf to the tally.
func (w *walker) weigh(value any) {
	s := w.survey
	if isTensor(value) {
		s.tensors++
		return
	}
	items := []any{value}
	if list, ok := value.(*pickle.List); ok {
		items = list.Items
	}
	checksum := crc32.ChecksumIEEE(w.path)
	w.spend(0, int64(len(w.path)))
	for _, item := range items {
		size := textBytes(item)
		s.weight += size / textPerValue
		if size > longTextBytes {
			item, size = w.sumLongText(item), 0
		}
		if !w.spend(0, size) {
			return
		}
		scalar, err := scalarOf(item)
		if err != nil {
			w.err = err
			return
		}
		s.scratch, _ = scalar.AppendJSON(s.scratch[:0]) // it is held in memory
		checksum = crc32.Update(checksum, crc32.IEEETable, append(s.scratch, ','))
	}
	s.weight += int64(len(items))
	s.checksum += checksum
}

// sumLongText returns the checksum of a text, of bytes or of a NumPy string.
func (w *walker) sumLongText(item any) int64 {
	if checksum, met := w.survey.longTexts[item]; met {
		return checksum
	}
	text, _ := storedText(item)
	if !w.spend(0, text.Size()) {
		return 0
	}
	hash := crc32.NewIEEE()
	_, w.err = io.Copy(hash, blob.Reader(text))
	w.survey.longTexts[item] = int64(hash.Sum32())
	return int64(hash.Sum32())
}

// leaveOutIfBulky judges a value that has just been walked. From then on, it weighs as one.
func (w *walker) leaveOutIfBulky(value any, before tally) {
	s := w.survey
	s.weight++ // so that a tree of empty containers weighs something too
	if s.tensors == before.tensors && s.weight-before.weight > s.maxWeight {
		w.notes[value] = fmt.Sprintf("(left out for its size; checksum %08x)", s.checksum-before.checksum)
		s.weight = before.weight + 1
	}
}
