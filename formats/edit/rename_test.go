package edit_test

import (
	"testing"

	"modelfs/formats/edit"
	mt "modelfs/internal/modeltest"
)

func TestRename(t *testing.T) {
	from := tensors(mt.F32Tensor("module.a.x", 1), mt.F32Tensor("b[0]", 2), mt.F32Tensor("module.c.d.y", 3))
	renames := func(pairs ...string) (e edit.Edits) {
		for i := 0; i < len(pairs); i += 2 {
			e.Rename = append(e.Rename, edit.Rename{From: pairs[i], To: pairs[i+1]})
		}
		return e
	}
	wantEdited(t, from, renames("module.*", "*", "b[0]", "$1", "*.*", "*/*"),
		tensors(mt.F32Tensor("a/x", 1), mt.F32Tensor("$1", 2), mt.F32Tensor("c/d.y", 3)))

	later := renames("module.*", "*")
	later.Drop = []string{"a.x", "b*"}
	wantEdited(t, from, later, tensors(mt.F32Tensor("c.d.y", 3)))

	c := open(t, from)
	wantRefused(t, c, renames("model.*", "*"), "no tensor matches")
	wantRefused(t, c, renames("module.*", "x"), "same number of *")
	wantRefused(t, c, renames("b[0]", "module.a.x"), `duplicate tensor name "module.a.x"`)
	wantRefused(t, c, renames("b[0]*", "*"), "would have no name")
}
