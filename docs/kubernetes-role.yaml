# The least that a user of `yolo --runtime kubernetes` needs. yolo checks for exactly these rights.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: yolo
rules:
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [create, delete, get, list, patch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [create, delete, get, list]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, delete, get, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  # kubectl's WebSocket is a GET, and its older protocol a POST.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get]
  # They tell why a Pod does not start.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
