package document

import (
	"fmt"
	"math"
	"strings"
	"testing"
)

// dump prints every document with its lines.
func dump(data string, pieceSize int) (string, error) {
	var out strings.Builder
	var write func(*Node) error
	write = func(n *Node) error {
		if n.Kind == Null {
			out.WriteString("null ")
			return nil
		}
		fmt.Fprintf(&out, "(%d %q ", n.Line, n.Text)
		defer out.WriteString(")")
		for _, f := range n.Fields {
			fmt.Fprintf(&out, "%q:", f.Key)
			if err := write(f.Value); err != nil {
				return err
			}
		}
		return n.Each(write)
	}
	err := read([]byte(data), pieceSize, write)
	return out.String(), err
}

var lists = []string{
	"probes:\n- a: 1\n  b: |\n    - x\n\n# c\n- a: 2\n- [3,\n   4]\nafter: 1\n",
	"x: &d {a: 1}\nprobes: # c\n  - {<<: *d, b: 2}\n  - &e {c: 3}\n  - *e\n",
	"{\"items\": [{\"a\": \"],\\\"\"},\n {\"b\":\"x,y\"}, 3],\n \"kind\": \"List\"}",
	"probes: [{a: it's}, {b: 'x'',y'}, # ], \"\n  http://a#b, &k \"a,b\", *k,\n]\n",
	"%YAML 1.1\n---\n- targets: [a]\n- targets: [b]\n",
	"---\n[1, 2]\n",
}

func TestPiecesReadLikeTheWhole(t *testing.T) {
	for _, text := range lists {
		whole, err := dump(text, math.MaxInt)
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		if pieces, err := dump(text, 1); err != nil || pieces != whole {
			t.Errorf("%q:\n got %s, %v\nwant %s", text, pieces, err, whole)
		}
	}
}

func TestMainListIsCut(t *testing.T) {
	for _, text := range lists[:4] {
		err := read([]byte(text), 1, func(root *Node) error {
			if root.Get("probes").long == nil && root.Get("items").long == nil {
				t.Errorf("%q was parsed whole", text)
			}
			return nil
		})
		if err != nil {
			t.Error(err)
		}
	}
}

func FuzzPieces(f *testing.F) {
	for _, text := range lists {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		whole, wholeErr := dump(text, math.MaxInt)
		pieces, err := dump(text, 1)
		// The library counts these as line ends too, which shifts the numbers.
		if err == nil && wholeErr == nil && pieces != whole && !strings.ContainsAny(text, "\u0085\u2028\u2029") {
			t.Errorf("in pieces %s\nwhole     %s", pieces, whole)
		}
	})
}

func TestLimits(t *testing.T) {
	bomb := "a0: &a0 [x, x]\n"
	for i := range 40 {
		bomb += fmt.Sprintf("a%d: &a%d [*a%d, *a%d]\n", i+1, i+1, i, i)
	}
	for text, want := range map[string]string{
		bomb:                                  "aliases expand",
		strings.Repeat("{}", maxFileWeight/2): "too many values in one file",
		"a: &a [*a]":                          "inside the value",
		strings.Repeat("[", 5000):             "nested deeper",
		strings.Repeat("- ", 200):             "nested deeper",
		"a: [" + strings.Repeat("1,", maxWeight) + "]": "too many values",
	} {
		if _, err := dump(text, pieceSize); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30q: got %v, want %q", text, err, want)
		}
	}
}
