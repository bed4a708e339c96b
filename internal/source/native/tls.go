package native

import (
	"github.com/nolinger/nolinger/internal/document"
	"github.com/nolinger/nolinger/internal/source/manifest"
	"github.com/nolinger/nolinger/probe"
)

func decodeTLS(f document.Field, files *references) (probe.TLS, error) {
	var t probe.TLS
	var verify, key document.Field
	err := f.Fields([]string{"verify", "caFile", "certFile", "keyFile", "serverName"}, func(f document.Field) (err error) {
		switch f.Key {
		case "verify":
			verify = f
			t.Verify, err = f.Bool()
		case "caFile":
			t.CAFile, err = files.file(f, holdsCertificates)
		case "certFile":
			t.CertFile, err = files.file(f, holdsCertificates)
		case "keyFile":
			key = f
			t.KeyFile, err = files.path(f)
		case "serverName":
			t.ServerName, err = decodeServerName(f)
		}
		return err
	})
	switch {
	case err != nil:
	case t.CAFile != "" && verify.Value != nil && !t.Verify:
		err = verify.Errorf("cannot be false with a caFile; remove one of them")
	case (t.CertFile == "") != (t.KeyFile == ""):
		err = f.Errorf("give both certFile and keyFile; they may name the same file")
	case t.CertFile != "":
		err = files.keyPair(key, t.CertFile, t.KeyFile)
	}
	t.Verify = t.Verify || t.CAFile != ""
	return t, err
}

func decodeServerName(f document.Field) (string, error) {
	name, err := f.Word()
	if name = manifest.Unbracket(name); err != nil || name == "" {
		return "", err
	}
	if err := checkHost(name); err != nil {
		return "", f.Errorf("%v", err)
	}
	return name, nil
}
