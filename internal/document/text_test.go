package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

// Clean text is UTF-8 that needs no more cleaning, and is the same after a Windows editor has saved it.
func FuzzCleanText(f *testing.F) {
	for _, seed := range []string{"\ufeffa: 1\r\n\u00a0b:\u00a0c\r", `["\ud83d\ude00", "\\ud83d"]`, "a\x00:\x00"} {
		f.Add([]byte(seed))
	}
	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	f.Fuzz(func(t *testing.T, data []byte) {
		text, err := CleanText(data)
		if err != nil {
			return
		}
		if !utf8.Valid(text) || bytes.ContainsAny(text, "\r\x00\x1b") {
			t.Fatalf("got %q", text)
		}
		saved, err := utf16.NewEncoder().Bytes(bytes.ReplaceAll(text, newline, []byte("\r\n")))
		if err != nil {
			t.Fatal(err)
		}
		for _, form := range [][]byte{text, saved} {
			if again, err := CleanText(form); err != nil || !bytes.Equal(again, text) {
				t.Fatalf("%q gave %q, %v; want %q", form, again, err, text)
			}
		}
	})
}

// Objects and lists that follow each other are as many documents as encoding/json finds.
func FuzzJSONStream(f *testing.F) {
	f.Add("{\"a\":\"}\\\"\\/\"}[1,\t{\"b\" :-1e3}]\n{\"\\ud83d\\ude00\":null}")
	f.Add("{}\r[]")
	f.Fuzz(func(t *testing.T, saved string) {
		text, err := CleanText([]byte(saved))
		if err != nil {
			return
		}
		want := 0
		for decoder := json.NewDecoder(strings.NewReader(string(text))); ; want++ {
			var value json.RawMessage
			if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
				break
			} else if err != nil || value[0] != '{' && value[0] != '[' {
				return
			}
		}
		got := 0
		for doc := range splitJSON(documents(text)) {
			if json.Valid(doc.text) {
				got++
			}
		}
		if got != want {
			t.Fatalf("got %d documents, want %d", got, want)
		}
	})
}
