package smallfile

import (
	"bytes"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func save(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// asSaved gives text as editors, shells and web pages leave it.
func asSaved(t *testing.T, text string) []string {
	t.Helper()
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return []string{
		text, utf16, "\ufeff" + text, strings.TrimSuffix(text, "\n"), "\n  " + strings.ReplaceAll(text, "\n", "\u00a0\n  "),
		strings.ReplaceAll(text, "\n", "\r\n"), strings.ReplaceAll(text, "\n", "\r"),
	}
}

func TestHeaderValue(t *testing.T) {
	for _, text := range asSaved(t, "Bearer é\n") {
		if got, err := HeaderValue(save(t, text)); err != nil || got != "Bearer é" {
			t.Errorf("%q gave %q, %v", text, got, err)
		}
	}
}

func TestPEM(t *testing.T) {
	want := bytes.Repeat([]byte("key"), 40)
	one := string(pem.EncodeToMemory(&pem.Block{Type: "KEY", Bytes: want}))
	for _, text := range append(asSaved(t, one+one), one+"\ufeff"+one, strings.TrimSpace(one)+one) {
		rest, err := PEM(save(t, text))
		for range 2 {
			var block *pem.Block
			if block, rest = pem.Decode(rest); err != nil || block == nil || !bytes.Equal(block.Bytes, want) {
				t.Fatalf("%q gave %v, %v", text, block, err)
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	pipe := filepath.Join(t.TempDir(), "pipe")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		pipe: "not a regular file", "/dev/zero": "not a regular file", pipe + "s": "no such file",
		save(t, " \n"): "empty", save(t, "hush\nhush"): "more than one line",
		save(t, strings.Repeat("hush", maxHeaderValue/4)+"\n"): "larger than 16 KiB",
	} {
		if _, err := HeaderValue(path); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
	if _, err := PEM(save(t, strings.Repeat("a", maxSize+1))); err == nil || !strings.Contains(err.Error(), "larger than 1024 KiB") {
		t.Errorf("got %v", err)
	}
}
