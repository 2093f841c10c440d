/* The entry point that a DLL needs. It would come with the C runtime's start-up code, which is not linked. */
#ifdef _WIN32
int DllMainCRTStartup(void) { return 1; }
#endif
