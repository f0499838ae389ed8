package kube

import (
	"net/http"
	"testing"

	"k8s.io/apimachinery/pkg/labels"
)

func TestAStoreWakesOnlyTheViewsThatReadWhatChanged(t *testing.T) {
	web := &Object{Namespace: "a", Name: "web", ResourceVersion: "1", Labels: labels.Set{"app": "web"}}
	relabelled := &Object{Namespace: "a", Name: "web", ResourceVersion: "2"}
	other := &Object{Namespace: "a", Name: "other", ResourceVersion: "3"}
	byName := interest{key: "a/web"}
	byLabel := interest{selector: labels.SelectorFromSet(web.Labels)}
	for name, c := range map[string]struct {
		read   interest
		change func(*store)
		wakes  bool
	}{
		"its object changes":         {byName, func(s *store) { s.update(relabelled, false) }, true},
		"its object goes":            {byName, func(s *store) { s.update(web, true) }, true},
		"another object changes":     {byName, func(s *store) { s.update(other, false) }, false},
		"an object leaves its set":   {byLabel, func(s *store) { s.update(relabelled, false) }, true},
		"a list finds the same":      {byLabel, func(s *store) { s.replace(map[string]*Object{web.key(): web}, nil) }, false},
		"the apiserver is not heard": {byName, func(s *store) { s.replace(nil, http.ErrServerClosed) }, true},
	} {
		cache := newStore(Pods.All())
		cache.replace(map[string]*Object{web.key(): web}, nil)
		woken := false
		found, _, err := cache.read(&View{wake: func() { woken = true }}, c.read)
		c.change(cache)
		if len(found) != 1 || err != nil || woken != c.wakes {
			t.Errorf("%s: read %v and %v; woken is %t", name, found, err, woken)
		}
	}
}

func TestANamespaceIsReadFromTheCacheOfAllWhileThatWorks(t *testing.T) {
	ours, theirs := &Object{Namespace: "a", Name: "web"}, &Object{Namespace: "b", Name: "web"}
	all := newStore(Pods.All())
	session := &Session{client: &Client{}, values: map[any]any{Pods.All(): all}}
	if session.widerStore(Pods.In("a")) != nil {
		t.Error("it was used before its first list")
	}
	all.replace(map[string]*Object{ours.key(): ours, theirs.key(): theirs}, nil)
	woken := false
	found, err := session.View(func() { woken = true }).Objects(t.Context(), Pods.In("a"), nil)
	all.update(theirs, true)
	if len(found) != 1 || found[0] != ours || err != nil || woken {
		t.Errorf("read %v and %v; woken by another namespace is %t", found, err, woken)
	}
	all.replace(nil, http.ErrServerClosed)
	if !woken || session.widerStore(Pods.In("a")) != nil {
		t.Errorf("it is still used once it has failed; woken is %t", woken)
	}
}

func TestOnlyTheAuthorizersRefusalIsAMissingRight(t *testing.T) {
	for message, want := range map[string]bool{
		`pods is forbidden: User \"a\" cannot list resource \"pods\"`: true,
		`forbidden: User \"a\" cannot get path \"/metrics\"`:          true,
		`pods \"a\" is forbidden: exceeded quota`:                     false,
	} {
		err := statusError(Response{Code: http.StatusForbidden, Body: []byte(`{"kind": "Status", "message": "` + message + `"}`)})
		if LacksRight(err) != want || !Answered(err) {
			t.Errorf("%v: LacksRight is not %t", err, want)
		}
	}
}

func TestKindsAreCalledAsKubectlCallsThem(t *testing.T) {
	for word, want := range map[string]bool{
		"deploy": true, "Deployment": true, "deployments.apps": true, "deployment.v1.apps": true, "deploy.batch": false, "ds": false,
	} {
		if Describe(Deployments).IsCalled(word) != want {
			t.Errorf("%s: not %t", word, want)
		}
	}
}
