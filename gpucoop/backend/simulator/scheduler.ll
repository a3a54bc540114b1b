; The simulator's scheduler. A machine runs one cluster at a time, or all of a cooperative launch,
; sweeping over the threads and resuming each that is ready. A name after a dollar sign is an offset
; or a constant from layout.py.

target triple = "$triple"

declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
declare i64 @llvm.cttz.i64(i64, i1)
declare i64 @llvm.ctlz.i64(i64, i1)

define private i64 @get(ptr %record, i64 %field) alwaysinline {
  %place = getelementptr i8, ptr %record, i64 %field
  %word = load i64, ptr %place
  ret i64 %word
}

define private ptr @get_pointer(ptr %record, i64 %field) alwaysinline {
  %place = getelementptr i8, ptr %record, i64 %field
  %pointer = load ptr, ptr %place
  ret ptr %pointer
}

define private void @set(ptr %record, i64 %field, i64 %word) alwaysinline {
  %place = getelementptr i8, ptr %record, i64 %field
  store i64 %word, ptr %place
  ret void
}

define private i64 @add(ptr %record, i64 %field, i64 %amount) alwaysinline {
  %old = call i64 @get(ptr %record, i64 %field)
  %new = add i64 %old, %amount
  call void @set(ptr %record, i64 %field, i64 %new)
  ret i64 %new
}

define private ptr @neighbour(ptr %thread, i64 %distance) alwaysinline {
  %other = getelementptr [$thread_bytes x i8], ptr %thread, i64 %distance
  ret ptr %other
}

; Saves the registers and the stack pointer in the first word of one record, and resumes the other.
; A fiber that has never run finds its own record as its first argument.
define void @switch_stacks(ptr %from, ptr %to) naked noinline {
  call void asm sideeffect "$switch", ""()
  unreachable
}

define void @gpucoop_yield(ptr %thread) {
  %machine = call ptr @get_pointer(ptr %thread, i64 $thread_machine)
  call void @switch_stacks(ptr %thread, ptr %machine)
  ret void
}

; A fiber serves the same thread of every cluster in turn.
define void @gpucoop_fiber(ptr %thread) {
  %machine = call ptr @get_pointer(ptr %thread, i64 $thread_machine)
  %kernel = call ptr @get_pointer(ptr %machine, i64 $machine_kernel)
  br label %again
again:
  call void %kernel(ptr %thread)
  call void @set(ptr %thread, i64 $thread_state, i64 $DONE)
  call i64 @add(ptr %machine, i64 $machine_unfinished, i64 -1)
  call void @gpucoop_yield(ptr %thread)
  br label %again
}

; Hands a print, a failed assertion or work for TMA to Python.
define void @gpucoop_report(ptr %thread, i64 %site) {
  %machine = call ptr @get_pointer(ptr %thread, i64 $thread_machine)
  %index = call i64 @get(ptr %thread, i64 $thread_index)
  call void @set(ptr %thread, i64 $thread_site, i64 %site)
  call void @set(ptr %machine, i64 $machine_reporter, i64 %index)
  call void @set(ptr %machine, i64 $machine_cursor, i64 %index)
  call void @set(ptr %machine, i64 $machine_event, i64 $REPORTED)
  call void @gpucoop_yield(ptr %thread)
  ret void
}

define private void @start_waiting(ptr %thread, i64 %awaited, i64 %site) alwaysinline {
  call void @set(ptr %thread, i64 $thread_state, i64 $WAITING)
  call void @set(ptr %thread, i64 $thread_awaited, i64 %awaited)
  call void @set(ptr %thread, i64 $thread_site, i64 %site)
  ret void
}

define private i1 @waits_for(ptr %thread, i64 %awaited, i64 %site) alwaysinline {
  %state = call i64 @get(ptr %thread, i64 $thread_state)
  %its_awaited = call i64 @get(ptr %thread, i64 $thread_awaited)
  %its_site = call i64 @get(ptr %thread, i64 $thread_site)
  %is_waiting = icmp eq i64 %state, $WAITING
  %same_awaited = icmp eq i64 %its_awaited, %awaited
  %same_site = icmp eq i64 %its_site, %site
  %same = and i1 %same_awaited, %same_site
  %waits = and i1 %is_waiting, %same
  ret i1 %waits
}

; A barrier is a count of arrivals. Threads that came by different sites are never released, so
; divergence ends as a deadlock, which Python explains. The threads of a launch come in runs of
; `count`, and all that use one barrier lie in one run.
define void @gpucoop_barrier(ptr %thread, ptr %barrier, i32 %expected, i64 %count, i64 %site) {
entry:
  %awaited = ptrtoint ptr %barrier to i64
  call void @start_waiting(ptr %thread, i64 %awaited, i64 %site)
  %before = load i32, ptr %barrier
  %arrived = add i32 %before, 1
  store i32 %arrived, ptr %barrier
  %index = call i64 @get(ptr %thread, i64 $thread_index)
  %place = urem i64 %index, %count
  %back = sub i64 0, %place
  %threads = call ptr @neighbour(ptr %thread, i64 %back)
  %is_last = icmp eq i32 %arrived, %expected
  br i1 %is_last, label %tally, label %wait
tally:
  %i = phi i64 [0, %entry], [%next_i, %tally]
  %here = phi i32 [0, %entry], [%next_here, %tally]
  %counted = call ptr @neighbour(ptr %threads, i64 %i)
  %is_here = call i1 @waits_for(ptr %counted, i64 %awaited, i64 %site)
  %one = zext i1 %is_here to i32
  %next_here = add i32 %here, %one
  %next_i = add i64 %i, 1
  %more_to_count = icmp ult i64 %next_i, %count
  br i1 %more_to_count, label %tally, label %decide
decide:
  %all_here = icmp eq i32 %next_here, %expected
  br i1 %all_here, label %release, label %wait
release:
  %j = phi i64 [0, %decide], [%next_j, %release]
  %other = call ptr @neighbour(ptr %threads, i64 %j)
  %is_released = call i1 @waits_for(ptr %other, i64 %awaited, i64 %site)
  %old_state = call i64 @get(ptr %other, i64 $thread_state)
  %new_state = select i1 %is_released, i64 $READY, i64 %old_state
  call void @set(ptr %other, i64 $thread_state, i64 %new_state)
  store i32 0, ptr %barrier
  %next_j = add i64 %j, 1
  %more_to_release = icmp ult i64 %next_j, %count
  br i1 %more_to_release, label %release, label %wait
wait:
  call void @gpucoop_yield(ptr %thread)
  ret void
}

; The lanes of a mask sync, and each gets in its inbox the words that all have offered. The sweep
; then goes back to them, so a warp runs as far ahead of the others as its barriers allow.
define void @gpucoop_sync_lanes(ptr %thread, i32 %narrow_mask, i32 %word, i64 %site) {
entry:
  %mask = zext i32 %narrow_mask to i64
  call void @start_waiting(ptr %thread, i64 %mask, i64 %site)
  %lane = call i64 @get(ptr %thread, i64 $thread_lane)
  %back = sub i64 0, %lane
  %warp = call ptr @neighbour(ptr %thread, i64 %back)
  %offered = getelementptr i8, ptr %warp, i64 $thread_offered
  %offer = getelementptr i32, ptr %offered, i64 %lane
  store i32 %word, ptr %offer
  %bit = shl i64 1, %lane
  %arrived = call i64 @add(ptr %warp, i64 $thread_arrived, i64 %bit)
  %present = and i64 %arrived, %mask
  %all_arrived = icmp eq i64 %present, %mask
  %own_bit = and i64 %mask, %bit
  %is_member = icmp ne i64 %own_bit, 0
  %is_last = and i1 %all_arrived, %is_member
  br i1 %is_last, label %check, label %wait
check:
  %unchecked = phi i64 [%mask, %entry], [%still_unchecked, %checked]
  %checked_lane = call i64 @llvm.cttz.i64(i64 %unchecked, i1 true)
  %checked_thread = call ptr @neighbour(ptr %warp, i64 %checked_lane)
  %is_here = call i1 @waits_for(ptr %checked_thread, i64 %mask, i64 %site)
  br i1 %is_here, label %checked, label %wait
checked:
  %below_unchecked = sub i64 %unchecked, 1
  %still_unchecked = and i64 %unchecked, %below_unchecked
  %all_here = icmp eq i64 %still_unchecked, 0
  br i1 %all_here, label %release, label %check
release:
  %held = phi i64 [%mask, %checked], [%still_held, %release]
  %freed_lane = call i64 @llvm.cttz.i64(i64 %held, i1 true)
  %freed = call ptr @neighbour(ptr %warp, i64 %freed_lane)
  %inbox = getelementptr i8, ptr %freed, i64 $thread_inbox
  call void @llvm.memcpy.p0.p0.i64(ptr %inbox, ptr %offered, i64 128, i1 false)
  call void @set(ptr %freed, i64 $thread_state, i64 $READY)
  %below_held = sub i64 %held, 1
  %still_held = and i64 %held, %below_held
  %all_free = icmp eq i64 %still_held, 0
  br i1 %all_free, label %rewind, label %release
rewind:
  %others = xor i64 %arrived, %mask
  call void @set(ptr %warp, i64 $thread_arrived, i64 %others)
  %machine = call ptr @get_pointer(ptr %thread, i64 $thread_machine)
  %direction = call i64 @get(ptr %machine, i64 $machine_direction)
  %ascends = icmp sgt i64 %direction, 0
  %lowest = call i64 @llvm.cttz.i64(i64 %mask, i1 true)
  %first_lane = select i1 %ascends, i64 %lowest, i64 %freed_lane
  %warp_index = call i64 @get(ptr %warp, i64 $thread_index)
  %cursor = add i64 %warp_index, %first_lane
  call void @set(ptr %machine, i64 $machine_cursor, i64 %cursor)
  br label %wait
wait:
  call void @gpucoop_yield(ptr %thread)
  ret void
}

; Once all lanes have put down their fragments, the first has Python's tensor cores multiply them.
define void @gpucoop_multiply(ptr %thread, ptr %fragments, i64 %sync_site, i64 %site) {
entry:
  call void @gpucoop_sync_lanes(ptr %thread, i32 -1, i32 0, i64 %sync_site)
  %lane = call i64 @get(ptr %thread, i64 $thread_lane)
  %is_first = icmp eq i64 %lane, 0
  br i1 %is_first, label %multiply, label %done
multiply:
  %machine = call ptr @get_pointer(ptr %thread, i64 $thread_machine)
  call void @set(ptr %machine, i64 $machine_has_used_async_units, i64 1)
  %address = ptrtoint ptr %fragments to i64
  call void @set(ptr %machine, i64 $machine_values, i64 %address)
  call void @gpucoop_report(ptr %thread, i64 %site)
  br label %done
done:
  call void @gpucoop_sync_lanes(ptr %thread, i32 -1, i32 0, i64 %sync_site)
  ret void
}

define private void @wake_waiters(ptr %thread, ptr %barrier) {
entry:
  %address = ptrtoint ptr %barrier to i64
  %machine = call ptr @get_pointer(ptr %thread, i64 $thread_machine)
  %threads = call ptr @get_pointer(ptr %machine, i64 $machine_threads)
  %count = call i64 @get(ptr %machine, i64 $machine_thread_count)
  br label %wake
wake:
  %i = phi i64 [0, %entry], [%next, %wake]
  %other = call ptr @neighbour(ptr %threads, i64 %i)
  %site = call i64 @get(ptr %other, i64 $thread_site)
  %waits = call i1 @waits_for(ptr %other, i64 %address, i64 %site)
  %old_state = call i64 @get(ptr %other, i64 $thread_state)
  %new_state = select i1 %waits, i64 $READY, i64 %old_state
  call void @set(ptr %other, i64 $thread_state, i64 %new_state)
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, %count
  br i1 %more, label %wake, label %done
done:
  ret void
}

define private i16 @add_to_half(ptr %barrier, i64 %field, i16 %amount) alwaysinline {
  %place = getelementptr i8, ptr %barrier, i64 %field
  %old = load i16, ptr %place
  %new = add i16 %old, %amount
  store i16 %new, ptr %place
  ret i16 %new
}

define private i1 @all_have_arrived(ptr %barrier) alwaysinline {
  %arrived = load i16, ptr %barrier
  %expected = call i16 @add_to_half(ptr %barrier, i64 $EXPECTED_OFFSET, i16 0)
  %all = icmp eq i16 %arrived, %expected
  ret i1 %all
}

; Starts an mbarrier's next phase if no bytes are missing, and tells whether it did.
define private i1 @end_phase(ptr %barrier) {
entry:
  %awaited = call i16 @add_to_half(ptr %barrier, i64 $AWAITED_OFFSET, i16 0)
  %has_all = icmp eq i16 %awaited, 0
  br i1 %has_all, label %end, label %done
end:
  store i16 0, ptr %barrier
  call i16 @add_to_half(ptr %barrier, i64 $PHASE_OFFSET, i16 1)
  br label %done
done:
  ret i1 %has_all
}

; The last to arrive lets the waiters go first, so that what it does too late goes wrong.
define void @gpucoop_arrive(ptr %thread, ptr %barrier, i32 %bytes) {
entry:
  %units = lshr i32 %bytes, 4
  %narrow_units = trunc i32 %units to i16
  call i16 @add_to_half(ptr %barrier, i64 $AWAITED_OFFSET, i16 %narrow_units)
  call i16 @add_to_half(ptr %barrier, i64 0, i16 1)
  %is_last = call i1 @all_have_arrived(ptr %barrier)
  br i1 %is_last, label %last, label %done
last:
  call void @wake_waiters(ptr %thread, ptr %barrier)
  %has_ended = call i1 @end_phase(ptr %barrier)
  br i1 %has_ended, label %yield, label %done
yield:
  call void @gpucoop_yield(ptr %thread)
  br label %done
done:
  ret void
}

define void @gpucoop_start_load(ptr %thread, ptr %barrier, i64 %site) {
  %machine = call ptr @get_pointer(ptr %thread, i64 $thread_machine)
  call void @set(ptr %machine, i64 $machine_has_used_async_units, i64 1)
  call void @gpucoop_report(ptr %thread, i64 %site)
  call void @wake_waiters(ptr %thread, ptr %barrier)
  ret void
}

; Once only bytes are missing, the waiter has Python's TMA finish the barrier's loads.
define void @gpucoop_wait(ptr %thread, ptr %barrier, i32 %parity, i64 %site) {
entry:
  %address = ptrtoint ptr %barrier to i64
  %machine = call ptr @get_pointer(ptr %thread, i64 $thread_machine)
  br label %test
test:
  %phase = call i16 @add_to_half(ptr %barrier, i64 $PHASE_OFFSET, i16 0)
  %phase_is_odd = trunc i16 %phase to i1
  %parity_is_odd = trunc i32 %parity to i1
  %is_over = xor i1 %phase_is_odd, %parity_is_odd
  br i1 %is_over, label %done, label %count
count:
  %lacks_only_bytes = call i1 @all_have_arrived(ptr %barrier)
  br i1 %lacks_only_bytes, label %finish_loads, label %sleep
finish_loads:
  call void @set(ptr %machine, i64 $machine_values, i64 %address)
  call void @gpucoop_report(ptr %thread, i64 %site)
  %has_ended = call i1 @end_phase(ptr %barrier)
  br i1 %has_ended, label %test, label %sleep
sleep:
  call void @start_waiting(ptr %thread, i64 %address, i64 %site)
  call void @gpucoop_yield(ptr %thread)
  br label %test
done:
  ret void
}

define private void @start_cluster(ptr %machine) {
entry:
  %memory = call ptr @get_pointer(ptr %machine, i64 $machine_memory)
  %bytes = call i64 @get(ptr %machine, i64 $machine_memory_bytes)
  call void @llvm.memset.p0.i64(ptr %memory, i8 $POISON, i64 %bytes, i1 false)
  %threads = call ptr @get_pointer(ptr %machine, i64 $machine_threads)
  %count = call i64 @get(ptr %machine, i64 $machine_thread_count)
  %first = call i64 @get(ptr %machine, i64 $machine_first)
  call void @set(ptr %machine, i64 $machine_unfinished, i64 %count)
  call void @set(ptr %machine, i64 $machine_cursor, i64 %first)
  br label %wake
wake:
  %i = phi i64 [0, %entry], [%next, %wake]
  %thread = call ptr @neighbour(ptr %threads, i64 %i)
  call void @set(ptr %thread, i64 $thread_state, i64 $READY)
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, %count
  br i1 %more, label %wake, label %done
done:
  ret void
}

define private void @note_work(ptr %machine, ptr %thread) alwaysinline {
  %polling = call i64 @get(ptr %thread, i64 $thread_polling)
  %works = icmp eq i64 %polling, 0
  %before = call i64 @get(ptr %machine, i64 $machine_has_worked)
  %after = select i1 %works, i64 1, i64 %before
  call void @set(ptr %machine, i64 $machine_has_worked, i64 %after)
  ret void
}

; Runs until something needs Python, or until so many fibers have been resumed. Can be called again.
define i64 @gpucoop_run(ptr %machine, i64 %allowance) {
entry:
  %threads = call ptr @get_pointer(ptr %machine, i64 $machine_threads)
  %count = call i64 @get(ptr %machine, i64 $machine_thread_count)
  %direction = call i64 @get(ptr %machine, i64 $machine_direction)
  %first = call i64 @get(ptr %machine, i64 $machine_first)
  call void @set(ptr %machine, i64 $machine_event, i64 $NONE)
  br label %step
step:
  %left = phi i64 [%allowance, %entry], [%left, %visit], [%next_left, %resumed], [%left, %sweep_again], [%left, %start]
  %cursor = call i64 @get(ptr %machine, i64 $machine_cursor)
  %is_inside = icmp ult i64 %cursor, %count
  br i1 %is_inside, label %visit, label %swept
visit:
  %thread = call ptr @neighbour(ptr %threads, i64 %cursor)
  call i64 @add(ptr %machine, i64 $machine_cursor, i64 %direction)
  %state = call i64 @get(ptr %thread, i64 $thread_state)
  %is_ready = icmp eq i64 %state, $READY
  br i1 %is_ready, label %resume, label %step
resume:
  call void @set(ptr %machine, i64 $machine_progress, i64 1)
  call void @note_work(ptr %machine, ptr %thread)
  call void @switch_stacks(ptr %machine, ptr %thread)
  call void @note_work(ptr %machine, ptr %thread)
  %event = call i64 @get(ptr %machine, i64 $machine_event)
  %has_event = icmp ne i64 %event, $NONE
  br i1 %has_event, label %reported, label %resumed
resumed:
  %next_left = sub i64 %left, 1
  %is_spent = icmp eq i64 %next_left, 0
  br i1 %is_spent, label %paused, label %step
swept:
  %unfinished = call i64 @get(ptr %machine, i64 $machine_unfinished)
  %is_over = icmp eq i64 %unfinished, 0
  br i1 %is_over, label %ended, label %unfinished_sweep
ended:
  %has_used_async_units = call i64 @get(ptr %machine, i64 $machine_has_used_async_units)
  call void @set(ptr %machine, i64 $machine_has_used_async_units, i64 0)
  %needs_check = icmp ne i64 %has_used_async_units, 0
  br i1 %needs_check, label %check_async_units, label %next_cluster
check_async_units:
  ret i64 $CLUSTER_ENDED
unfinished_sweep:
  %progress = call i64 @get(ptr %machine, i64 $machine_progress)
  %has_moved = icmp ne i64 %progress, 0
  br i1 %has_moved, label %sweep_again, label %stuck
sweep_again:
  call void @set(ptr %machine, i64 $machine_progress, i64 0)
  call void @set(ptr %machine, i64 $machine_cursor, i64 %first)
  br label %step
next_cluster:
  %cluster = call i64 @add(ptr %machine, i64 $machine_cluster, i64 1)
  %clusters = call i64 @get(ptr %machine, i64 $machine_cluster_count)
  %has_more = icmp ult i64 %cluster, %clusters
  br i1 %has_more, label %start, label %finished
start:
  call void @start_cluster(ptr %machine)
  br label %step
reported:
  ret i64 %event
paused:
  ret i64 $PAUSED
stuck:
  ret i64 $STUCK
finished:
  ret i64 $FINISHED
}
