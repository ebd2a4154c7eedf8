package term_test

import (
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"modelfs/cmd/modelfs/internal/term"
	"modelfs/internal/ptytest"
)

func TestCopyTextKeepsLinesAndEscapesTheRest(t *testing.T) {
	var out strings.Builder
	err := term.CopyText(&out, strings.NewReader("a\x1b[2J\n\n\u009bb"))
	if want := "a\\x1b[2J\n\n\\u009bb\n"; err != nil || out.String() != want {
		t.Errorf("got %q, want %q: %v", out.String(), want, err)
	}
}

func TestJSONHasALineForEachRow(t *testing.T) {
	type row struct {
		Shape []int `json:"shape"`
	}
	const awkward = "{[,\\\"]}\u009b\xff\\"
	for _, c := range []struct {
		value any
		want  string
	}{
		{[]row{}, "[]"},
		{[]row{{}, {[]int{1, 2}}}, "[\n  {\"shape\":[]},\n  {\"shape\":[1,2]}\n]"},
		{term.Object{
			{Name: "text", Value: awkward},
			{Name: "none", Value: term.Object{}},
			{Name: "rows", Value: term.Object{{Name: "a\xff", Value: row{[]int{1, 2}}}, {Name: "b", Value: nil}}},
		}, `{
  "text":"{[,\\\"]}\u009b�\\",
  "none":{},
  "rows":{
    "a%FF":{"shape":[1,2]},
    "b":null
  }
}`},
	} {
		var out strings.Builder
		if err := term.WriteJSON(&out, c.value); err != nil || out.String() != c.want+"\n" {
			t.Errorf("got (error: %v)\n%swant\n%s", err, &out, c.want)
		}
	}
}

func TestLongJSONStaysEscaped(t *testing.T) {
	const rows = 100_000
	var out strings.Builder
	err := term.WriteJSON(&out, slices.Repeat([]string{"\u202e\\"}, rows))
	if got := strings.Count(out.String(), "\n  "+`"\u202e\\"`); err != nil || got != rows {
		t.Errorf("%d of %d rows are right (error: %v)", got, rows, err)
	}
}

func TestProgressFitsOneLineAndIsErased(t *testing.T) {
	const eraseLine = "\r\x1b[K"
	for columns, want := range map[uint16]string{80: `a\a  25%  1.0 KiB of 4.0 KiB  1.0 KiB/s`, 10: `a\a  25%…`} {
		terminal := ptytest.Open(t, columns)
		synctest.Test(t, func(*testing.T) {
			progress := term.StartProgress(terminal.File, "a\a", 4096)
			progress.Add(1024)
			time.Sleep(time.Second + time.Millisecond)
			progress.Stop()
		})
		if got := terminal.Close(); !strings.HasSuffix(got, eraseLine+want+eraseLine) {
			t.Errorf("%d columns: got %q, want it to end with %q", columns, got, want)
		}
	}
}

func TestNoProgressForShortWorkOrInAPipe(t *testing.T) {
	terminal := ptytest.Open(t, 80)
	var pipe strings.Builder
	synctest.Test(t, func(*testing.T) {
		durations := map[io.Writer]time.Duration{terminal.File: 200 * time.Millisecond, &pipe: time.Hour}
		for out, duration := range durations {
			progress := term.StartProgress(out, "work", 1)
			time.Sleep(duration)
			progress.Stop()
		}
	})
	if got := terminal.Close() + pipe.String(); got != "" {
		t.Errorf("got %q", got)
	}
}

func TestANarrowTerminalLosesSomeColumns(t *testing.T) {
	const all = "NAME  X      Y  Z\na     xxx  yyy  zzz  a note\nb     a long remark\n"
	for width, want := range map[int]string{
		0:  all,
		19: all,
		18: "NAME    Y  Z\na     yyy  zzz  a note\nb     a long remark\n",
		5:  "NAME    Y\na     yyy  a note\nb     a long remark\n",
	} {
		table := term.NewTable("NAME", "X", ">Y", "Z", "")
		table.Add("a", "xxx", "yyy", "zzz", "a note")
		table.Add("b", "a long remark")
		table.Fit(width, "X", "Z")
		var out strings.Builder
		if err := table.Write(&out); err != nil || out.String() != want {
			t.Errorf("at width %d (error: %v):\n%s", width, err, &out)
		}
	}
}
