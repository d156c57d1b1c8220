// Does to a process what Windows does to a container that is being stopped: node stop-container.cjs PID
const kernel32 = require('koffi').load('kernel32.dll');

const [ALL_ACCESS, CTRL_SHUTDOWN_EVENT] = [0x1f0fff, 6];
const kernelBase = kernel32.func('intptr_t GetModuleHandleA(const char *name)')('kernelbase.dll');
// Windows delivers a console event by starting a thread at this function.
const routine = kernel32.func('intptr_t GetProcAddress(intptr_t module, const char *name)')(kernelBase, 'CtrlRoutine');
const target = kernel32.func('intptr_t OpenProcess(uint32_t access, int inherits, uint32_t id)')(
  ALL_ACCESS,
  0,
  Number(process.argv[2]),
);
const start = kernel32.func(
  'intptr_t CreateRemoteThread(intptr_t, void *, size_t, intptr_t, intptr_t, uint32_t, void *)',
);
process.exitCode = start(target, null, 0, routine, CTRL_SHUTDOWN_EVENT, 0, null) ? 0 : 1;
