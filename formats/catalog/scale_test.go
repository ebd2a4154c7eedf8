package catalog

import (
	"fmt"
	"testing"

	"modelfs/formats/source"
	"modelfs/formats/tensor"
	mt "modelfs/internal/modeltest"
)

func wantFewAllocations(t *testing.T, limit float64, work func()) {
	t.Helper()
	if got := testing.AllocsPerRun(1, work); got > limit {
		t.Errorf("%v allocations, want at most %v", got, limit)
	}
}

func TestAClaimOfManyShardsCostsNothing(t *testing.T) {
	folder := t.TempDir()
	mt.WriteFile(t, folder+"/m-00001-of-99999.gguf", nil)
	wantFewAllocations(t, 5000, func() {
		if _, err := new(Catalog).One(folder); err != nil {
			t.Error(err)
		}
	})
}

func TestNamedModelsShareOneSearchForProjectors(t *testing.T) {
	const count = 200
	folder := t.TempDir()
	var paths []string
	for i := range count {
		paths = append(paths, mt.WriteFile(t, fmt.Sprintf("%s/%d.gguf", folder, i), mt.GGUF{}.Bytes()))
	}
	root, err := new(Catalog).Root(paths...)
	if err != nil {
		t.Fatal(err)
	}
	wantFewAllocations(t, 2*count*count, func() {
		for m, err := range Models(root.Folder) {
			if err != nil {
				t.Fatal(err)
			}
			m.Projector(&tensor.Container{Format: "gguf"})
		}
	})
}

func TestAnAnswerAboveTheBudgetIsKept(t *testing.T) {
	var answers answerCache
	computed := 0
	for _, topic := range []string{"large", "small", "large", "small"} {
		_, _ = cached(&answers, question{topic: topic}, "version", func() (bool, int, error) {
			computed++
			return true, map[string]int{"large": 2 * answersBudget}[topic], nil
		})
	}
	if computed != 2 {
		t.Errorf("two answers were computed %d times", computed)
	}
}

func TestAnAnswerOutlivesThoseItWasComputedFrom(t *testing.T) {
	var answers answerCache
	computed := 0
	for range 2 {
		_, _ = cached(&answers, question{topic: "folder"}, "version", func() (bool, int, error) {
			computed++
			for i := range 2 * answersBudget / answerOverhead {
				answers.slot(question{path: fmt.Sprint(i)})
			}
			return true, 0, nil
		})
	}
	if computed != 1 || answers.bytes > answersBudget {
		t.Errorf("computed %d times, and %d bytes are kept", computed, answers.bytes)
	}
}

func TestAnswersStayWithinTheirBudget(t *testing.T) {
	const size = 1 << 20
	var answers answerCache
	for i := range 100 {
		for version := range 2 {
			_, _ = cached(&answers, question{path: fmt.Sprintf("%03d", i)}, version, func() (bool, int, error) {
				return true, size, nil
			})
		}
	}
	const each = answerOverhead + len("000") + size
	const fit = answersBudget / each
	if answers.answers.Len() != fit || answers.bytes != fit*each {
		t.Errorf("%d answers count as %d bytes, want %d as %d", answers.answers.Len(), answers.bytes, fit, fit*each)
	}
}

func TestAnAnswerFollowsItsFilesVersion(t *testing.T) {
	var answers answerCache
	for _, version := range []int{1, 2, 1} {
		got, _ := cached(&answers, question{}, version, func() (int, int, error) { return version, 0, nil })
		if got != version {
			t.Errorf("version %d gets the answer of %d", version, got)
		}
	}
}

func TestAPanicWhileSniffingIsAnError(t *testing.T) {
	path := mt.WriteFile(t, t.TempDir()+"/m.gguf", nil)
	buggy := func(source.Input) (bool, int, error) { panic("a bug") }
	if _, err := readOnce(new(Catalog), question{path: path}, source.Stamp{}, buggy); err == nil {
		t.Error("no error")
	}
}
