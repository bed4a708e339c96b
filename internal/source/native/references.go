package native

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/nolinger/nolinger/internal/source"
	"github.com/nolinger/nolinger/internal/source/document"
)

// The limits are those that a probe applies when it runs.
const (
	maxReferenced = 1 << 20
	maxHeaderFile = 16 << 10
)

// references checks the files that one probe file names. Its errors never
// quote them, as they hold secrets.
type references struct {
	dir     string
	found   *source.Findings
	checked map[reference]error
}

// reference is one use of a file, or of a certificate with its key.
type reference struct{ use, path, key string }

// path reads a file's name and makes it absolute.
func (r *references) path(f document.Field) (string, error) {
	path, err := f.Word()
	if err != nil {
		return "", err
	}
	if path == "" {
		return "", f.Errorf("the path is empty")
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(r.dir, path)
	}
	return filepath.Abs(path)
}

// check tests a file's content, once however many probes share it.
func (r *references) check(f document.Field, ref reference, test func([]byte) error) error {
	err, known := r.checked[ref]
	if !known {
		var data []byte
		if data, err = readReferenced(ref.path); err == nil {
			err = test(data)
		}
		if r.checked == nil {
			r.checked = map[reference]error{}
		}
		r.checked[ref] = err
	}
	if err == nil {
		return nil
	}
	r.found.Provisional = true
	return f.Errorf("%s: %v", ref.path, err)
}

// file reads a file's name and tests its content.
func (r *references) file(f document.Field, test func([]byte) error) (string, error) {
	path, err := r.path(f)
	if err != nil {
		return "", err
	}
	return path, r.check(f, reference{use: f.Key, path: path}, test)
}

// keyPair checks that a key, named by the field f, belongs to a certificate.
func (r *references) keyPair(f document.Field, certFile, keyFile string) error {
	return r.check(f, reference{use: "pair", path: keyFile, key: certFile}, func(key []byte) error {
		cert, err := readReferenced(certFile)
		if err == nil {
			_, err = tls.X509KeyPair(cert, key)
		}
		if err != nil {
			return fmt.Errorf("not a usable key for %s: %s", certFile, strings.TrimPrefix(err.Error(), "tls: "))
		}
		return nil
	})
}

func readReferenced(path string) (data []byte, err error) {
	defer func() {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
	}()
	// Opening a pipe would wait for a writer.
	if info, err := os.Stat(path); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, errors.New("not a regular file")
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if data, err = io.ReadAll(io.LimitReader(f, maxReferenced+1)); len(data) > maxReferenced {
		return nil, fmt.Errorf("larger than the limit of %d MiB", maxReferenced>>20)
	}
	return bytes.TrimPrefix(data, []byte("\ufeff")), err
}

func holdsCertificates(data []byte) error {
	if !x509.NewCertPool().AppendCertsFromPEM(data) {
		return errors.New(`holds no certificate in PEM form, which begins "-----BEGIN CERTIFICATE-----"`)
	}
	return nil
}

func holdsHeaderValue(data []byte) error {
	switch value := strings.TrimSpace(string(data)); {
	case value == "":
		return errors.New("the file is empty")
	case len(data) > maxHeaderFile:
		return fmt.Errorf("longer than the limit of %d KiB", maxHeaderFile>>10)
	case !httpguts.ValidHeaderFieldValue(value):
		return errors.New("holds more than one line, or a control character")
	}
	return nil
}
