;; A score plugin that fetches each node, and gives 100 if "nvme" is anywhere in its protobuf.
(module
  (import "k8s.io/scheduler" "currentNodeName" (func $node_name (param i32 i32) (result i32)))
  (import "k8s.io/api" "node" (func $node (param i32 i32 i32 i32) (result i32)))
  (memory (export "memory") 1)
  (data (i32.const 0) "nvme")

  ;; The name goes at 256 and the node at 1024. The result is the score in the high half, and Success in the low.
  (func (export "score") (result i64)
    (local $at i32)
    (local.set $at
      (call $node
        (i32.const 256) (call $node_name (i32.const 256) (i32.const 256))
        (i32.const 1024) (i32.const 60000)))
    (loop $search
      (if (i32.eq (i32.load offset=1020 (local.get $at)) (i32.load (i32.const 0)))
        (then (return (i64.shl (i64.const 100) (i64.const 32)))))
      (br_if $search (i32.ge_s (local.tee $at (i32.sub (local.get $at) (i32.const 1))) (i32.const 4))))
    (i64.const 0)))
