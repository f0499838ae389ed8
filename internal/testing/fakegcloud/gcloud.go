package fakegcloud

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/pflag"

	"github.com/phasegate/phasegate/internal/testing/fakeprogram"
)

// command is one run of gcloud. Its methods need the storage's lock.
type command struct {
	*Storage
	dir                   string
	project, member, role string
	labels                map[string]string
	recursive, noClobber  bool
}

// Answer is gcloud, for fakeprogram.Serve.
func (s *Storage) Answer(_ context.Context, call fakeprogram.Call) fakeprogram.Result {
	s.mu.Lock()
	defer s.mu.Unlock()
	output, err := (&command{Storage: s, dir: call.Dir}).run(call.Args)
	if err != nil {
		return fakeprogram.Result{Stderr: fmt.Appendf(nil, "ERROR: (gcloud.storage) %v\n", err), Code: 1}
	}
	return fakeprogram.Result{Stdout: output}
}

func (c *command) run(args []string) ([]byte, error) {
	flags := pflag.NewFlagSet("gcloud", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&c.project, "project", "", "")
	flags.StringVar(&c.member, "member", "", "")
	flags.StringVar(&c.role, "role", "", "")
	flags.StringToStringVar(&c.labels, "update-labels", nil, "")
	flags.BoolVar(&c.recursive, "recursive", false, "")
	flags.BoolVar(&c.noClobber, "no-clobber", false, "")
	for _, name := range []string{"location", "format", "cache-control"} {
		flags.String(name, "", "")
	}
	flags.Bool("quiet", false, "")
	flags.Bool("buckets", false, "")
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	words := flags.Args()
	is := func(verb string) bool { return strings.HasPrefix(strings.Join(words, " ")+" ", verb+" ") }
	switch {
	case is("config set project"):
		return nil, nil
	case is("storage buckets list"):
		return c.list()
	case len(words) < 3:
		return nil, fmt.Errorf("the fake has no %q", words)
	}
	url := words[len(words)-1]
	name, object := split(url)
	found := c.find(name)
	switch {
	case is("storage buckets create"):
		return nil, c.create(name)
	case found == nil:
		return nil, fmt.Errorf("gs://%s not found: 404", name)
	case is("storage ls"):
		return []byte(url + "/\n"), nil
	case is("storage buckets update"):
		found.labels = c.labels
	case is("storage buckets add-iam-policy-binding"):
		found.public = c.member == "allUsers" && c.role == "roles/storage.objectViewer"
	case is("storage rm") && c.recursive && object == "":
		delete(c.buckets, name)
	case is("storage cp"):
		return nil, c.copy(words[2:len(words)-1], found, object)
	default:
		return nil, fmt.Errorf("the fake has no %q", words)
	}
	return nil, nil
}

var validName = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{1,61}[a-z0-9]$`)

func (c *command) create(name string) error {
	switch {
	case c.project == "":
		return errors.New("the required property [project] is not currently set")
	case !validName.MatchString(name):
		return fmt.Errorf("HTTPError 400: Invalid bucket name: %q", name)
	case strings.Contains(c.project, "forbidden"):
		return errors.New("HTTPError 403: the caller does not have storage.buckets.create access to the Google Cloud project")
	case c.find(name) != nil:
		return errors.New("HTTPError 409: Your previous request to create the named bucket succeeded and you already own it")
	}
	c.buckets[name] = &bucket{project: c.project, objects: map[string][]byte{}}
	return nil
}

func (c *command) list() ([]byte, error) {
	type listed struct {
		Name   string            `json:"name"`
		Labels map[string]string `json:"labels,omitempty"`
	}
	all := []listed{}
	for name, found := range c.buckets {
		if found.project == c.project {
			all = append(all, listed{name, found.labels})
		}
	}
	return json.Marshal(all)
}

// copy puts each source below a target that ends with a slash, and otherwise in the target's place.
func (c *command) copy(sources []string, into *bucket, target string) error {
	for _, source := range sources {
		if !filepath.IsAbs(source) {
			source = filepath.Join(c.dir, source)
		}
		top := target
		if target == "" || strings.HasSuffix(target, "/") {
			top += filepath.Base(source)
		}
		err := filepath.WalkDir(source, func(file string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case entry.IsDir() && !c.recursive:
				return fmt.Errorf("%s is a directory, and --recursive was not given", file)
			case entry.IsDir():
				return nil
			}
			object := path.Join(top, strings.TrimPrefix(file, source))
			if into.objects[object] == nil || !c.noClobber {
				into.objects[object], err = os.ReadFile(file)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
