package fakeaws

import (
	"context"
	"net/http"
)

func createFargateProfile(c *cluster, r *http.Request) (object, error) {
	profile, err := decode[struct {
		Name string `json:"fargateProfileName"`
	}](r)
	if err != nil {
		return nil, err
	}
	c.profiles[profile.Name] = active
	return object{"fargateProfile": profile}, nil
}

// deleteFargateProfile deletes only one of a cluster's at a time, as EKS does.
func (a *AWS) deleteFargateProfile(c *cluster, r *http.Request) (object, error) {
	name := r.PathValue("profile")
	if c.profiles[name] == "" {
		return nil, notFound("No Fargate Profile found with name: %s.", name)
	}
	for other, status := range c.profiles {
		if status == deleting {
			return nil, inUse("Cannot delete Fargate Profile %s because %s is in status DELETING", name, other)
		}
	}
	c.profiles[name] = deleting
	a.later(func(context.Context) (bool, error) {
		delete(c.profiles, name)
		return true, nil
	})
	return object{"fargateProfile": object{"fargateProfileName": name, "status": deleting}}, nil
}
