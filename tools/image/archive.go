package main

import (
	"archive/tar"
	"bytes"
	"io/fs"
	"os"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
)

// epoch is every timestamp, so that the same binaries give the same bytes.
var epoch = time.Unix(0, 0).UTC()

type file struct {
	path    string
	mode    int64
	content []byte
}

// ociArchive returns a tar of an OCI layout that holds the index under that name.
func ociArchive(reference string, index v1.ImageIndex) ([]byte, error) {
	tag, err := name.NewTag(reference)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "nolinger-image")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	store, err := layout.Write(dir, empty.Index)
	if err != nil {
		return nil, err
	}
	names := map[string]string{"io.containerd.image.name": reference, "org.opencontainers.image.ref.name": tag.TagStr()}
	if err := store.AppendIndex(index, layout.WithAnnotations(names)); err != nil {
		return nil, err
	}
	files, err := readTree(os.DirFS(dir))
	if err != nil {
		return nil, err
	}
	return pack(files)
}

func readTree(tree fs.FS) ([]file, error) {
	var files []file
	err := fs.WalkDir(tree, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(tree, path)
		files = append(files, file{path, 0o644, content})
		return err
	})
	return files, err
}

// pack returns a tar of the files, each after the directories that it is in.
func pack(files []file) ([]byte, error) {
	var archive bytes.Buffer
	writer, written := tar.NewWriter(&archive), map[string]bool{}
	for _, f := range files {
		for i, char := range f.path {
			if dir := f.path[:i+1]; char == '/' && !written[dir] {
				written[dir] = true
				if err := writer.WriteHeader(&tar.Header{Name: dir, Typeflag: tar.TypeDir, Mode: 0o755, ModTime: epoch}); err != nil {
					return nil, err
				}
			}
		}
		if err := writer.WriteHeader(&tar.Header{Name: f.path, Mode: f.mode, Size: int64(len(f.content)), ModTime: epoch}); err != nil {
			return nil, err
		}
		if _, err := writer.Write(f.content); err != nil {
			return nil, err
		}
	}
	err := writer.Close()
	return archive.Bytes(), err
}
